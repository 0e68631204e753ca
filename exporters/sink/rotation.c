#include "exporters/sink/rotation.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"

#define APPEND_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

enum {
    CHUNK_BYTES = 1 << 20,
};

/* Returns the path of the copy for the log's file `number`, where 0 is the present file. */
static char *copy_path(const char *path, unsigned number)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;

    return xasprintf("%.*s.%s.keep-%u", (int)(name - path), path, name, number);
}

int rotation_open_copy(const char *path)
{
    AUTO_FREE char *copy = copy_path(path, 0);
    int fd = open(copy, APPEND_FLAGS, LOG_MODE);

    return fd < 0 ? -errno : fd;
}

/* Appends all of `from`, or nothing. */
static int append_file(int from, const char *path)
{
    AUTO_CLOSE int to = open(path, APPEND_FLAGS, LOG_MODE);
    AUTO_FREE char *chunk = xcalloc(1, CHUNK_BYTES);
    off_t before = to < 0 ? -1 : lseek(to, 0, SEEK_END);
    ssize_t n = 0;
    int r = 0;

    if (before < 0)
        return -errno;
    while (r == 0 && (n = read(from, chunk, CHUNK_BYTES)) > 0)
        r = write_all(to, chunk, (size_t)n);
    if (r == 0 && (n < 0 || fdatasync(to) < 0))
        r = -errno;
    if (r < 0)
        (void)!ftruncate(to, before);
    return r;
}

static int save_oldest(const char *path, unsigned keep, uint64_t limit)
{
    AUTO_FREE char *copy = copy_path(path, keep);
    AUTO_FREE char *kept = xasprintf("%s.kept", path);
    AUTO_FREE char *older = xasprintf("%s.kept.1", path);
    AUTO_CLOSE int fd = open(copy, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    int r;

    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    if (stat(kept, &status) == 0 && (uint64_t)status.st_size >= limit && rename(kept, older) < 0)
        return -errno;
    if ((r = append_file(fd, kept)) < 0)
        return r;
    return unlink(copy) < 0 ? -errno : 0;
}

static int rotate_copies(const char *path, unsigned keep, uint64_t limit)
{
    int r = save_oldest(path, keep, limit);

    for (unsigned n = keep; r == 0 && n > 0; n--) {
        AUTO_FREE char *from = copy_path(path, n - 1);
        AUTO_FREE char *to = copy_path(path, n);

        if (rename(from, to) < 0 && errno != ENOENT)
            r = -errno;
    }
    return r;
}

int rotation_run(const char *path, unsigned keep, uint64_t limit, struct error *error)
{
    int r = rotate_copies(path, keep, limit);

    if (r < 0)
        return error_errno(error, r, "cannot keep the denials of %s", path);
    for (unsigned n = keep; n > 0; n--) {
        AUTO_FREE char *from = n > 1 ? xasprintf("%s.%u", path, n - 1) : xstrdup(path);
        AUTO_FREE char *to = xasprintf("%s.%u", path, n);

        if (rename(from, to) < 0 && errno != ENOENT)
            return error_errno(error, errno, "cannot rename %s", from);
    }
    return 0;
}
