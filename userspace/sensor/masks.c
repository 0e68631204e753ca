/* compat: hiding guarded sockets from a session, under whatever name leads to them. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "sensor/state.h"

int sensor_mask_sockets(const struct strings *masks, struct error *error)
{
    if (!masks->count)
        return 0;
    /* As a slave it goes on seeing the host's mounts, and the masks stay out of the host. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(error, errno, "cannot make a mount namespace to hide sockets in");
    for (size_t i = 0; i < masks->count; i++) {
        AUTO_CLOSE int fd = open(masks->items[i], O_PATH | O_CLOEXEC);
        char path[FD_PATH_SIZE];
        struct stat facts;

        /* It is gone, or is masked already under another name. */
        if (fd < 0 || fstat(fd, &facts) < 0 || !S_ISSOCK(facts.st_mode))
            continue;
        if (mount("/dev/null", fd_path(path, fd), NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return error_errno(error, errno, "cannot hide the socket %s", masks->items[i]);
    }
    return 0;
}
