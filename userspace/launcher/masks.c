#include "launcher/masks.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/paths.h"

int masks_apply(const struct message *started, struct error *error)
{
    struct text name;

    if (!message_string(started, TAG_MASK))
        return 0;
    /* A slave mount still receives the host's mounts, and the masks do not reach the host. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(error, errno, "cannot make a mount namespace to hide sockets in");
    for (size_t position = 0; message_next(started, TAG_MASK, &position, &name);) {
        AUTO_CLOSE int fd = open(name.data, O_PATH | O_CLOEXEC);
        char path[FD_PATH_SIZE];
        struct stat info;

        /* It is gone, or is masked already under another name. */
        if (fd < 0 || fstat(fd, &info) < 0 || !S_ISSOCK(info.st_mode))
            continue;
        if (mount("/dev/null", fd_path(path, fd), NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return error_errno(error, errno, "cannot hide the socket %s", name.data);
    }
    return 0;
}

enum {
    MASK_SECONDS = 5,
    MASK_CHANGED = 255, /* as an exit status; others are 0 or an errno */
};

/* Runs in a child of the collector, so it may make only async-signal-safe calls. */
static int change_mask(int namespace, const char *path, bool covered)
{
    struct stat info;

    alarm(MASK_SECONDS);
    if (setns(namespace, CLONE_NEWNS) < 0)
        return errno;
    /* If the path makes it wait, it must not hold the collector's lock and connections open. */
    close_range(0, ~0U, 0);
    if (lstat(path, &info) < 0)
        return 0;
    if (covered && S_ISSOCK(info.st_mode))
        return mount("/dev/null", path, NULL, MS_BIND, NULL) < 0 ? errno : MASK_CHANGED;
    if (!covered && S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3))
        return umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 ? errno : MASK_CHANGED;
    return 0;
}

pid_t mask_change_start(int namespace, const char *path, bool covered)
{
    pid_t child = fork();

    if (child == 0)
        _exit(change_mask(namespace, path, covered));
    return child < 0 ? -errno : child;
}

int mask_change_result(pid_t child)
{
    int status;
    pid_t ended = waitpid(child, &status, WNOHANG);

    if (ended <= 0)
        return ended < 0 ? -errno : -EINPROGRESS;
    if (!WIFEXITED(status))
        return -ETIMEDOUT;
    return WEXITSTATUS(status) == MASK_CHANGED ? 1 : -WEXITSTATUS(status);
}
