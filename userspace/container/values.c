/* Bounded reads of files and values that someone else wrote. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "container/parts.h"

enum {
    OPEN_TRIES = 16,
};

void name_set(struct text *member, struct text value)
{
    if (member->size || !value.size)
        return;
    value.size = strnlen(value.data, MIN_OF(value.size, (size_t)CONTAINER_NAME_MAX));
    if (value.size)
        *member = (struct text){xmemdup(value.data, value.size), value.size};
}

void note_runtime(struct container *out, struct text name, bool claimed)
{
    const char *opaque = opaque_runtime_named(name);

    if (opaque && (!out->opaque || out->opaque_claimed)) {
        out->opaque = opaque;
        out->opaque_claimed = claimed;
    }
}

json_t *json_parse(struct text text, json_error_t *fault)
{
    /* An unlimited rlimit is 2^64 - 1, which jansson refuses as an integer. */
    return json_loadb(text.size ? text.data : "", text.size,
                      JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, fault);
}

struct text json_text(const json_t *object, const char *key)
{
    return text_of(json_string_value(json_object_get(object, key)) ?: "");
}

int open_below(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd;
    int tries = 0;

    /* A rename or mount anywhere on the machine can fail a walk through "..". */
    do
        fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++tries < OPEN_TRIES);
    return (int)fd;
}

bool read_below(int root, const char *path, struct buf *out)
{
    AUTO_CLOSE int fd = open_below(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat info;

    return fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
           info.st_size <= CONTAINER_FILE_MAX && read_fd(fd, CONTAINER_FILE_MAX, out) == 0;
}

json_t *read_json(int root, const char *path)
{
    AUTO_BUF struct buf text = {0};

    if (!read_below(root, path, &text))
        return NULL;
    return json_parse((struct text){text.data, text.size}, NULL);
}
