#include "cli/hook_access.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

#include "abi/image.h"
#include "base/hex.h"
#include "base/list.h"
#include "base/mem.h"
#include "cli/hook_link.h"

enum {
    LINKS_MAX = 40,
};

struct judge {
    const struct hook *hook;
    const char *state; /* null once the collector has failed to answer */
    char *denied;
};

/* Where each agent keeps its login, which the kernel lets it read and no tool. */
static const struct login_folder {
    const char *agent, *variable, *below_variable, *below_home;
} login_folders[] = {
    {"gemini-cli", "GEMINI_CLI_HOME", ".gemini", ".gemini"},
    {"opencode", "XDG_DATA_HOME", "opencode", ".local/share/opencode"},
    {"copilot", "COPILOT_HOME", ".", ".copilot"},
};

/* Opens the file, or else the nearest folder that exists, and leaves the rest in `missing`. */
static int open_nearest(const char *path, struct buf *missing)
{
    AUTO_FREE char *at = xstrdup(path);
    char target[PATH_MAX];
    int fd;

    for (int links = 0; (fd = open(at, O_PATH | O_CLOEXEC)) < 0 && errno == ENOENT;) {
        ssize_t size = readlink(at, target, sizeof(target));
        char *slash = strrchr(at, '/');
        AUTO_FREE char *old = NULL;

        if (!slash || links == LINKS_MAX)
            break;
        if (size > 0) {
            old = at;
            at = xasprintf("%.*s%.*s", *target == '/' ? 0 : (int)(slash + 1 - old), old, (int)size,
                           target);
            links++;
            continue;
        }
        old = xstrdup(buf_string(missing));
        missing->size = 0;
        buf_printf(missing, "%s%s%s", slash + 1, *old && slash[1] ? "/" : "", old);
        slash[slash == at] = '\0';
    }
    return fd;
}

/* Verdicts need no collector. This process is a tool, so its own open gets a tool's. */
static bool open_is_denied(const char *path, uint8_t access)
{
    int mode = access == PK_ACCESS_READ ? O_RDONLY : access & PK_ACCESS_READ ? O_RDWR : O_WRONLY;
    AUTO_CLOSE int fd = -1;
    struct stat info;

    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    fd = open(path, mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 && errno == EPERM;
}

static void judge_file(struct judge *judge, const char *path, uint8_t access)
{
    AUTO_BUF struct buf missing = {0}, request = {0};
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_CLOSE int fd = open_nearest(path, &missing);
    struct message reply;

    if (judge->denied || (missing.size && !(access & PK_ACCESS_WRITE)))
        return;
    message_begin(&request, MESSAGE_HOOK);
    message_put_number(&request, TAG_HOOK_ACCESS, missing.size ? PK_ACCESS_WRITE : access);
    message_put_string(&request, TAG_TARGET, buf_string(&missing));
    if (fd >= 0 && judge->state && hook_ask(&link, judge->state, &request, fd, &reply) < 0)
        judge->state = NULL;
    if (fd >= 0 && judge->state ? message_number(&reply, TAG_STATUS, 0) != 0
                                : open_is_denied(path, access))
        judge->denied = xstrdup(path);
}

static void judge_matches(struct judge *judge, const char *pattern)
{
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_BRACE | GLOB_PERIOD | GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && !judge->denied; i++)
        judge_file(judge, found.gl_pathv[i], PK_ACCESS_READ);
}

static void judge_logins_below(struct judge *judge, const char *folder, const char *searched)
{
    AUTO_CLOSEDIR DIR *all = opendir(folder);
    size_t size = searched[1] ? strlen(searched) : 0;

    for (const struct dirent *entry; all && (entry = readdir(all));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
        AUTO_FREE char *real = entry->d_type == DT_DIR ? NULL : realpath(path, NULL);

        if (real && strncmp(real, searched, size) == 0 && real[size] == '/')
            judge_file(judge, real, PK_ACCESS_READ);
    }
}

/*
 * The kernel denies an agent that searches a folder all that it denies a tool, but for the agent's
 * login. So only the login's files are judged, and a large tree costs nothing.
 */
static void judge_search(struct judge *judge, const char *path)
{
    AUTO_FREE char *searched = realpath(path, NULL);

    for (size_t i = 0; searched && i < ARRAY_SIZE(login_folders); i++) {
        const struct login_folder *login = &login_folders[i];
        const char *base = getenv(login->variable);
        AUTO_FREE char *folder = xasprintf("%s/%s", base ?: getenv("HOME") ?: "",
                                           base ? login->below_variable : login->below_home);

        if (strcmp(login->agent, judge->hook->agent) == 0)
            judge_logins_below(judge, folder, searched);
    }
}

/* A pattern that the C library cannot expand counts as a search of the folder where it starts. */
static void judge_pattern(struct judge *judge, const char *pattern)
{
    AUTO_FREE char *start = xmemdup(pattern, strcspn(pattern, "*?[{(!"));

    if (strcmp(start, pattern) == 0)
        return;
    judge_matches(judge, pattern);
    strrchr(start, '/')[1] = '\0';
    if (strstr(pattern, "**") || strpbrk(pattern, "{("))
        judge_search(judge, start);
}

static void judge_path(struct judge *judge, const char *path, enum hook_use use)
{
    static const uint8_t access[] = {
        [HOOK_READS] = PK_ACCESS_READ,
        [HOOK_SEARCHES] = PK_ACCESS_READ,
        [HOOK_WRITES] = PK_ACCESS_WRITE,
        [HOOK_EDITS] = PK_ACCESS_READ | PK_ACCESS_WRITE,
        [HOOK_DELETES] = PK_ACCESS_READ | PK_ACCESS_DELETE,
    };

    judge_file(judge, path, access[use]);
    if (use == HOOK_SEARCHES) {
        judge_search(judge, path);
        judge_pattern(judge, path);
    }
}

/* As Node's path.resolve(), which drops the name before ".." without looking at the disk. */
static char *normalise(const char *path)
{
    struct buf out = {0};

    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        if (size == 2 && starts_with(path, "..")) {
            const char *slash = strrchr(buf_string(&out), '/');

            out.size = slash ? (size_t)(slash - out.data) : 0;
        } else if (size > 1 || (size == 1 && *path != '.')) {
            buf_printf(&out, "/%.*s", (int)size, path);
        }
    }
    if (!out.size)
        buf_putc(&out, '/');
    return buf_string(&out);
}

static void judge_spelling(struct judge *judge, const char *spelled, enum hook_use use)
{
    AUTO_FREE char *path =
        *spelled == '/' ? xstrdup(spelled) : xasprintf("%s/%s", judge->hook->cwd, spelled);
    AUTO_FREE char *normal = normalise(path);

    judge_path(judge, normal, use);
    if (strstr(path, ".."))
        judge_path(judge, path, use);
}

static size_t space_at(const char *text)
{
    uint32_t c = 0;
    size_t size = *text ? utf8_decode(text, strnlen(text, 4), &c) : 0;
    bool wide = c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
                c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000 || c == 0xfeff;

    return c <= ' ' || wide ? size : 0;
}

/* What an agent may make of a path: it trims it, and takes @, file:// with %XX, ~ and $HOME. */
static char *tidy(const char *path)
{
    struct buf out = {0};
    size_t end;

    while (space_at(path))
        path += space_at(path);
    path += *path == '@';
    path += starts_with(path, "file://localhost/") ? 16 : starts_with(path, "file://") ? 7 : 0;
    if ((*path == '~' && (!path[1] || path[1] == '/')) || starts_with(path, "$HOME/")) {
        buf_puts(&out, getenv("HOME") ?: "");
        path += strcspn(path, "/");
    }
    for (end = out.size; *path;) {
        size_t space = space_at(path);
        char byte;

        if (*path == '%' && hex_parse((struct text){path + 1, strnlen(path + 1, 2)}, &byte, 1)) {
            buf_append(&out, &byte, byte != '\0');
            path += 3;
        } else {
            buf_append(&out, path, space ?: 1);
            path += space ?: 1;
        }
        if (!space)
            end = out.size;
    }
    out.size = end;
    return buf_string(&out);
}

char *hook_find_denied(const struct hook *hook, const char *state)
{
    struct judge judge = {hook, state, NULL};
    struct text rest = {hook->files.data, hook->files.size};
    struct text item;

    while (!judge.denied && list_next(&rest, &item)) {
        enum hook_use use = (enum hook_use)item.data[0];
        AUTO_FREE char *tidied = tidy(item.data + 1);

        judge_spelling(&judge, tidied, use);
        if (strcmp(tidied, item.data + 1) != 0)
            judge_spelling(&judge, item.data + 1, use);
    }
    return judge.denied;
}
