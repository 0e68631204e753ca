#include "policy/scan/spot.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/mem.h"
#include "policy/scan/trail.h"

/* Links followed, and `..` taken, for one path. The kernel allows 40 links. */
#define RESTARTS_MAX 96
#define RESTART 1
/* Names looked up for one path: a chain of long links would otherwise take a million calls. */
#define STEPS_MAX 512

void spot_free(struct spot *spot)
{
    close_fd(&spot->fd);
    free(spot->real);
    spot->real = NULL;
}

static void spot_move(struct spot *to, struct spot *from)
{
    spot_free(to);
    *to = *from;
    *from = (struct spot){.fd = -1, .steps = from->steps};
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static int64_t look(int folder, const char *name, struct statx *about)
{
    const int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    const unsigned wanted =
        STATX_TYPE | STATX_MODE | STATX_NLINK | STATX_INO | STATX_CTIME | STATX_BTIME;

    if (statx(folder, name, flags, wanted, about) < 0)
        return -errno;
    /* The time tells an inode from an earlier one that had its number. */
    uint64_t facts[] = {
        about->stx_ino,
        makedev(about->stx_dev_major, about->stx_dev_minor),
        about->stx_mnt_id,
        about->stx_mode,
        S_ISDIR(about->stx_mode) ? 0 : about->stx_nlink,
        nanoseconds(about->stx_mask & STATX_BTIME ? about->stx_btime : about->stx_ctime)};

    return (int64_t)(table_key(0, facts, sizeof(facts)) >> 1 | 1);
}

int64_t spot_fact(int folder, const char *name, uint64_t *changed)
{
    struct statx about = {0};
    int64_t fact = look(folder, name, &about);

    if (changed)
        *changed = nanoseconds(about.stx_ctime);
    return fact;
}

static int describe(struct mounts *mounts, struct spot *spot)
{
    struct statx about = {0};
    enum mount_kind kind;

    spot->fact = spot->fd < 0 ? -errno : look(spot->fd, "", &about);
    /* Another user's FUSE mount refuses even that. */
    if (spot->fd >= 0 && (spot->fact == -EACCES || spot->fact == -ENOTCONN))
        return -EREMOTE;
    if (spot->fact < 0)
        return (int)spot->fact;
    spot->changed = nanoseconds(about.stx_ctime);
    spot->mode = about.stx_mode;
    spot->links = about.stx_nlink;
    spot->device = makedev(about.stx_dev_major, about.stx_dev_minor);
    spot->inode = about.stx_ino;
    spot->mount = about.stx_mnt_id;
    kind = mounts_kind(mounts, spot->mount, spot->device, spot->fd);
    if (kind == MOUNT_REMOTE || about.stx_attributes & STATX_ATTR_AUTOMOUNT)
        return -EREMOTE;
    return kind == MOUNT_KERNEL ? -EXDEV : 0;
}

int spot_root(struct mounts *mounts, int root, struct spot *out)
{
    spot_free(out);
    out->real = xstrdup("");
    out->fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    return describe(mounts, out);
}

int spot_open(int folder, const char *name)
{
    /* O_DIRECTORY would trigger an automount. */
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};

    if (strchr(name, '/'))
        return (int)syscall(SYS_openat2, folder, name, &how, sizeof(how));
    return openat(folder, name, (int)how.flags);
}

int spot_entry(struct mounts *mounts, const struct spot *folder, const char *name, struct spot *out)
{
    int r;

    spot_free(out);
    out->real = xasprintf("%s/%s", folder->real, name);
    out->trail = folder->trail;
    out->fd = spot_open(folder->fd, name);
    r = describe(mounts, out);
    trail_note_entry(folder, name, out->fact);
    return r;
}

static int redirect(const struct spot *link, const char *folder, const char *rest,
                    const struct spot_observer *observer, char **path)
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

/* Walks `path` from the root, or gives RESTART with the path to walk in its place. */
static int walk(struct mounts *mounts, const char *path, struct spot *out, struct spot *holder,
                const struct spot_observer *observer, char **instead)
{
    while (*(path += strspn(path, "/"))) {
        AUTO_FREE char *name = xmemdup(path, strcspn(path, "/"));
        const char *slash = strrchr(out->real, '/');
        int r;

        path += strlen(name);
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
        spot_move(holder, out);
        if ((r = spot_entry(mounts, holder, name, out)) < 0)
            return r;
        if (S_ISLNK(out->mode))
            return redirect(out, holder->real, path, observer, instead);
    }
    return 0;
}

int spot_resolve(struct mounts *mounts, const struct spot *root, const char *path, struct spot *out,
                 struct spot *holder, const struct spot_observer *observer)
{
    AUTO_FREE char *pending = xstrdup(path);

    for (int turn = 0; turn < RESTARTS_MAX && strlen(pending) < 2 * PATH_MAX; turn++) {
        char *instead = NULL;
        int r = spot_root(mounts, root->fd, out);

        out->trail = root->trail;
        spot_free(holder);
        if (r < 0 || (r = walk(mounts, pending, out, holder, observer, &instead)) != RESTART ||
            !instead)
            return r;
        free(pending);
        pending = instead;
    }
    return -ELOOP;
}

DIR *spot_list(const struct spot *folder)
{
    AUTO_CLOSE int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    int failure = errno;

    if (listing)
        take_fd(&fd);
    trail_note_listing(folder);
    errno = failure;
    return listing;
}

const struct dirent *next_entry(DIR *listing)
{
    const struct dirent *entry;

    do
        entry = readdir(listing);
    while (entry && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")));
    return entry;
}
