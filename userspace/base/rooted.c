#include "base/rooted.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/paths.h"

#define TRIES_MAX 16

int open_resolved(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};
    int fd, tries = 0;

    /* A `..` fails with EAGAIN if anything on the machine is renamed or mounted meanwhile. */
    do
        fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++tries < TRIES_MAX);
    return fd < 0 ? -errno : fd;
}

int rooted_find(int root, const char *path)
{
    return open_resolved(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

int rooted_find_cached(int root, const char *path)
{
    return open_resolved(root, path, O_PATH,
                         RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_CACHED);
}

int rooted_read(int root, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int found = rooted_find(root, path);
    char again[FD_PATH_SIZE];
    AUTO_CLOSE int fd = -1;
    struct stat status;

    if (found < 0)
        return found;
    /* Files such as /proc/kmsg are regular but block when read. Their size is 0. */
    if (fstat(found, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return -EINVAL;
    fd = open(fd_path(again, found), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : read_fd(fd, limit, out);
}
