#include "base/rooted.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/mem.h"

#define TRIES_MAX 16

static int find(int root, const char *path, unsigned resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve};
    int fd, tries = 0;

    /* A `..` fails this way when anything on the machine is renamed or mounted meanwhile. */
    do
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++tries < TRIES_MAX);
    return fd < 0 ? -errno : fd;
}

int rooted_find(int root, const char *path)
{
    return find(root, path, 0);
}

int rooted_find_cached(int root, const char *path)
{
    return find(root, path, RESOLVE_CACHED);
}

int rooted_read(int root, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int found = find(root, path, 0);
    AUTO_FREE char *again = xasprintf("/proc/self/fd/%d", found);
    AUTO_CLOSE int fd = -1;
    struct stat facts;

    if (found < 0)
        return found;
    /* /proc/kmsg and its like are regular, and have no size. */
    if (fstat(found, &facts) < 0 || !S_ISREG(facts.st_mode) || !facts.st_size)
        return -EINVAL;
    fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : read_fd(fd, limit, out);
}
