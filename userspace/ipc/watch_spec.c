#include "ipc/watch_spec.h"

#include "abi/watch.h"
#include "base/mem.h"
#include "base/mountinfo.h"
#include "logic/glob.h"

const char *const while_down_names[] = {"confine", "wait", "ignore", NULL};

/*
 * Appends each component after a slash. It refuses other tools' wildcards, which would match
 * nothing.
 */
static int add_components(struct buf *path, const char *given, struct error *error)
{
    if (strpbrk(given, "?[]{}\n") || strstr(given, "**"))
        return error_set(error, EINVAL,
                         "'%.200s': the only wildcard in a cgroup's path is '*', within one name",
                         given);
    for (const char *at = given; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        struct text name = {at, strcspn(at, "/")};

        if (text_equal(name, text_of("..")))
            return error_set(error, EINVAL, "'%.200s': a cgroup's path may not hold '..'", given);
        if (!text_equal(name, text_of("."))) {
            buf_putc(path, '/');
            buf_append(path, name.data, name.size);
        }
    }
    return 0;
}

int watch_path(const char *given, char **out, struct error *error)
{
    AUTO_BUF struct buf path = {0};
    const char *whole;
    int r;

    if (*given != '/')
        return error_set(error, EINVAL,
                         "'%.200s' is not a cgroup's path, such as /system.slice/agent.service",
                         given);
    if ((r = add_components(&path, given, error)) < 0)
        return r;
    whole = buf_string(&path);
    *out = xstrdup(path_below(whole, "/sys/fs/cgroup/unified")
                       ?: path_below(whole, "/sys/fs/cgroup")
                       ?: whole);
    return 0;
}

static int add_pattern(struct strings *out, bool excepts, const char *parent, const char *below,
                       struct error *error)
{
    AUTO_BUF struct buf pattern = {0};
    unsigned depth = 0;
    int r;

    buf_printf(&pattern, "%s%s", excepts ? "!" : "", parent);
    if (below && *below == '/')
        return error_set(error, EINVAL, "'%.200s' must be relative to the watched cgroup", below);
    if (below && (r = add_components(&pattern, below, error)) < 0)
        return r;
    if (below && pattern.size == strlen(parent) + excepts)
        return error_set(error, EINVAL, "'%.200s' names nothing below the watched cgroup", below);
    for (size_t i = 0; i < pattern.size; i++)
        depth += pattern.data[i] == '/';
    if (depth > PK_WATCH_DEPTH_MAX || pattern.size >= PK_WATCH_PATTERN_MAX)
        return error_set(error, E2BIG, "a cgroup's path may have %d names and %d bytes",
                         PK_WATCH_DEPTH_MAX, PK_WATCH_PATTERN_MAX - 1);
    if (out->count == PK_WATCH_PATTERNS_MAX - PK_SPARED_COUNT)
        return error_set(error, E2BIG, "all watches together may have %d patterns",
                         PK_WATCH_PATTERNS_MAX - PK_SPARED_COUNT);
    strings_add(out, buf_string(&pattern));
    return 0;
}

static int add_each(struct strings *out, const struct message *spec, enum message_tag tag,
                    const char *parent, struct error *error)
{
    struct text below;
    int r = 0;

    for (size_t position = 0; r == 0 && message_next(spec, tag, &position, &below);)
        r = add_pattern(out, tag == TAG_EXCEPT, parent, below.data, error);
    return r;
}

int watch_patterns(const struct message *spec, struct strings *out, struct error *error)
{
    bool per_child = message_number(spec, TAG_PER_CHILD, 0);
    AUTO_FREE char *path = NULL;
    int r;

    if ((r = watch_path(message_string(spec, TAG_CGROUP) ?: "", &path, error)) < 0 ||
        (r = add_each(out, spec, TAG_EXCEPT, path, error)) < 0)
        return r;
    if (message_string(spec, TAG_CHILDREN))
        return add_each(out, spec, TAG_CHILDREN, path, error);
    if (!*path && !per_child)
        return error_set(error, EINVAL,
                         "the root cgroup holds the whole machine; name one below it, or children");
    if (per_child)
        r = add_pattern(out, false, path, "*", error);
    return r < 0 || !*path ? r : add_pattern(out, false, path, NULL, error);
}

static bool matches(const char *pattern, const char *path)
{
    while (*pattern && *path) {
        AUTO_FREE char *name = xmemdup(path + 1, strcspn(path + 1, "/"));
        uintptr_t start = (uintptr_t)pattern, end = pk_glob(start + 1, (uintptr_t)name);

        if (!end)
            return false;
        pattern += end - start;
        path += 1 + strlen(name);
    }
    return !*pattern;
}

bool watch_covers(const struct strings *patterns, const char *path)
{
    for (size_t i = 0; i < patterns->count; i++) {
        bool excepts = patterns->items[i][0] == '!';

        if (matches(patterns->items[i] + excepts, path))
            return !excepts;
    }
    return false;
}
