#include "policy/scan/path_handle.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/rooted.h"

/* Links followed, and `..` taken, for one path. The kernel allows 40 links. */
#define RESTARTS_MAX 96
#define RESTART 1
/* Names looked up for one path: a chain of long links would otherwise take a million calls. */
#define STEPS_MAX 512

void path_handle_free(struct path_handle *handle)
{
    close_fd(&handle->fd);
    free(handle->real);
    handle->real = NULL;
}

static void path_handle_move(struct path_handle *to, struct path_handle *from)
{
    path_handle_free(to);
    *to = *from;
    *from = (struct path_handle){.fd = -1, .steps = from->steps};
}

/* Takes over `fd`, which may instead be a negative errno. */
static int describe(struct mounts *mounts, int fd, struct path_handle *handle)
{
    const int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    const unsigned wanted = STATX_TYPE | STATX_MODE | STATX_NLINK | STATX_INO;
    struct statx about;
    enum mount_kind kind;

    handle->fd = MAX_OF(fd, -1);
    if (fd < 0)
        return fd;
    /* Another user's FUSE mount refuses even statx(). */
    if (statx(fd, "", flags, wanted, &about) < 0)
        return errno == EACCES || errno == ENOTCONN ? -EREMOTE : -errno;
    handle->mode = about.stx_mode;
    handle->links = about.stx_nlink;
    handle->device = makedev(about.stx_dev_major, about.stx_dev_minor);
    handle->inode = about.stx_ino;
    handle->mount = about.stx_mnt_id;
    kind = mounts_kind(mounts, handle->mount, handle->device, handle->fd);
    if (kind == MOUNT_REMOTE || about.stx_attributes & STATX_ATTR_AUTOMOUNT)
        return -EREMOTE;
    return kind == MOUNT_KERNEL ? -EXDEV : 0;
}

int path_handle_root(struct mounts *mounts, int root, struct path_handle *out)
{
    int fd;

    path_handle_free(out);
    out->real = xstrdup("");
    fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    return describe(mounts, fd < 0 ? -errno : fd, out);
}

static int open_entry(int folder, const char *name)
{
    /* O_DIRECTORY would trigger an automount. */
    const int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
    int fd;

    if (strchr(name, '/'))
        return open_resolved(folder, name, flags, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    fd = openat(folder, name, flags);
    return fd < 0 ? -errno : fd;
}

int path_handle_entry(struct mounts *mounts, const struct path_handle *folder, const char *name,
                      struct path_handle *out)
{
    path_handle_free(out);
    out->real = path_join(folder->real, name);
    return describe(mounts, open_entry(folder->fd, name), out);
}

static int redirect(const struct path_handle *link, const char *folder, const char *rest,
                    const struct path_handle_observer *observer, char **path)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(link->fd, "", target, sizeof(target));
    int r;

    if (size <= 0 || size == sizeof(target))
        return -ELOOP;
    target[size] = '\0';
    if (observer && (r = observer->following(link, target, observer->context)) < 0)
        return r;
    *path = xasprintf("%s/%s%s", *target == '/' ? "" : folder, target, rest);
    return RESTART;
}

/* Walks `path` from the root, or returns RESTART with the path to walk in its place. */
static int walk(struct mounts *mounts, const char *path, struct path_handle *out,
                struct path_handle *holder, const struct path_handle_observer *observer,
                char **instead)
{
    for (struct text next; path_next(&path, &next);) {
        AUTO_FREE char *name = xmemdup(next.data, next.size);
        const char *slash = strrchr(out->real, '/');
        int r;

        if (strcmp(name, ".") == 0)
            continue;
        if (strcmp(name, "..") == 0) {
            *instead = xasprintf("%.*s/%s", slash ? (int)(slash - out->real) : 0, out->real, path);
            return RESTART;
        }
        if (!S_ISDIR(out->mode))
            return -ENOTDIR;
        if (out->steps++ == STEPS_MAX)
            return -E2BIG;
        if (observer && (r = observer->looking(out, name, observer->context)) < 0)
            return r;
        path_handle_move(holder, out);
        if ((r = path_handle_entry(mounts, holder, name, out)) < 0)
            return r;
        if (S_ISLNK(out->mode))
            return redirect(out, holder->real, path, observer, instead);
    }
    return 0;
}

int path_handle_resolve(struct mounts *mounts, const struct path_handle *root, const char *path,
                        struct path_handle *out, struct path_handle *holder,
                        const struct path_handle_observer *observer)
{
    AUTO_FREE char *pending = xstrdup(path);

    for (int turn = 0; turn < RESTARTS_MAX && strlen(pending) < 2 * PATH_MAX; turn++) {
        char *instead = NULL;
        int r = path_handle_root(mounts, root->fd, out);

        path_handle_free(holder);
        if (r < 0 || (r = walk(mounts, pending, out, holder, observer, &instead)) != RESTART ||
            !instead)
            return r;
        free(pending);
        pending = instead;
    }
    return -ELOOP;
}

DIR *path_handle_list(const struct path_handle *folder)
{
    AUTO_CLOSE int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        take_fd(&fd);
    return listing;
}

const struct dirent *next_dirent(DIR *listing)
{
    const struct dirent *entry;

    do
        entry = readdir(listing);
    while (entry && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")));
    return entry;
}
