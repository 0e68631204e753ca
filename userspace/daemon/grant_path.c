#include "daemon/grant_path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/mountinfo.h"
#include "base/paths.h"
#include "daemon/members.h"
#include "logic/grant.h"

#define KERNEL_MINOR_BITS 20

static bool is_member_of(const struct pk_member *member, const void *session)
{
    return member->session == ((const struct session *)session)->id;
}

/*
 * The folder in /proc of a process that sees files as the session did at its start. A member could
 * have mounted a secret on the path, so one is asked only where nobody else has that view.
 */
static char *find_viewer(struct collector *collector, const struct session *session)
{
    AUTO_FREE struct pk_member *members = NULL;
    uint64_t first = message_number(&session->facts, TAG_PID, 0);
    int count, chosen = 0;

    if (!message_number(&session->facts, TAG_ENCLOSED, 0)) {
        if (session->launcher || !session->detect)
            return xasprintf("/proc/%u",
                             (unsigned)message_number(&session->facts, TAG_LAUNCHER, 0));
        return xstrdup("/proc/self");
    }
    count = members_list(collector->sensor, is_member_of, session, &members, NULL);
    for (int i = 0; i < count; i++) {
        if (members[chosen].tid != first &&
            (members[i].tid == first || members[i].tid < members[chosen].tid))
            chosen = i;
    }
    return xasprintf("/proc/%u", count > 0 ? members[chosen].tid : 0);
}

/* Opens as much of the path as exists, and gives how many bytes that is in `*found`. */
static int open_existing(int root, const char *path, bool follow, size_t *found)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
                           .resolve = RESOLVE_IN_ROOT |
                                      (follow ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS)};
    AUTO_FREE char *part = xstrdup(path);

    for (;;) {
        int fd = (int)syscall(SYS_openat2, root, *part ? part : "/", &how, sizeof(how));

        *found = strlen(part);
        if (fd >= 0 || !*part || (errno != ENOENT && errno != EACCES))
            return fd >= 0 ? fd : -errno;
        *strrchr(part, '/') = '\0';
    }
}

static int open_as_user(const struct session *session, const char *viewer, const char *path,
                        bool follow, size_t *found)
{
    AUTO_FREE char *link = xasprintf("%s/root", viewer);
    AUTO_CLOSE int root = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct rights rights;
    int r = root < 0 ? -errno : rights_borrow(&session->user, &rights);

    if (r < 0)
        return r;
    r = open_existing(root, path, follow, found);
    rights_restore(&rights);
    return r;
}

static int place_in_mount(const char *viewer, uint64_t id, struct grant_path *path)
{
    AUTO_FREE char *table = xasprintf("%s/mountinfo", viewer);
    CLEANUP(mounts_free) struct mounts mounts = {0};
    const struct mount *mount;
    const char *rest;

    mounts_read_file(&mounts, table);
    mount = mounts_find(&mounts, id);
    rest = mount ? path_below(path->real, mount->point) : NULL;
    if (!rest)
        return -EXDEV;
    path->within = xasprintf("%s/%s", mount->root, rest);
    path->device = major(mount->device) << KERNEL_MINOR_BITS | minor(mount->device);
    path->overlay = strcmp(mount->type, "overlay") == 0;
    return 0;
}

static size_t count_names(const char *path)
{
    size_t count = 0;

    for (; *path; path++)
        count += path[0] == '/' && path[1] && path[1] != '/';
    return count;
}

int grant_path_find(struct collector *collector, const struct session *session, const char *path,
                    bool follow, struct grant_path *out, struct error *error)
{
    AUTO_FREE char *viewer = find_viewer(collector, session);
    size_t found = 0;
    AUTO_CLOSE int fd = open_as_user(session, viewer, path, follow, &found);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
    AUTO_FREE char *joined = NULL;
    char start[PATH_MAX];
    struct statx facts;
    ssize_t size;

    if (fd < 0)
        return error_errno(error, fd, "cannot find %.200s", path);
    if ((size = readlink(link, start, sizeof(start))) < 0 ||
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MNT_ID, &facts) < 0)
        return error_errno(error, errno, "cannot examine %.200s", path);
    joined = xasprintf("%.*s%s", (int)size, start, path + found);
    out->real = path_plain(joined);
    out->mode = path[found] ? 0 : facts.stx_mode;
    if (place_in_mount(viewer, facts.stx_mnt_id, out) < 0)
        return error_set(error, EXDEV, "cannot tell which filesystem holds %.200s", path);
    if (count_names(out->within) > PK_GRANT_DEPTH_MAX)
        return error_set(error, E2BIG, "a granted path may be %d folders deep; allow its rule",
                         PK_GRANT_DEPTH_MAX);
    return 0;
}

void grant_path_free(struct grant_path *path)
{
    free(path->real);
    free(path->within);
}

static uint64_t hash_name(const struct collector *collector, const char *text)
{
    const uint64_t *seed = sensor_info(collector->sensor)->seed;
    struct pk_hasher hasher = {.seed = {seed[0], seed[1]}};
    struct pk_name name = {.size = (uint32_t)strnlen(text, PK_NAME_MAX)};

    memcpy(name.bytes, text, name.size);
    return pk_hash_name(&hasher, &name);
}

void grant_add_path(const struct collector *collector, struct grant *grant,
                    const struct grant_path *path, uint8_t access, bool below)
{
    AUTO_FREE char *copy = xstrdup(path->within);
    uint64_t names[PK_GRANT_DEPTH_MAX], key = pk_path_start(path->device), reversed = 0;
    size_t count = 0;
    char *rest;

    for (const char *name = strtok_r(copy, "/", &rest); name && count < ARRAY_SIZE(names);
         name = strtok_r(NULL, "/", &rest)) {
        names[count] = hash_name(collector, name);
        key = pk_mix(key, names[count++]);
    }
    grant_add_key(grant, pk_grant_key(below ? PK_GRANT_FOLDER : PK_GRANT_FILE, key, 0), access);
    while (count)
        reversed = pk_mix(reversed, names[--count]);
    if (path->overlay && !below)
        grant_add_key(grant, pk_grant_key(PK_GRANT_LAYER_FILE, reversed, 0), access);
}

uint64_t grant_socket_key(const struct collector *collector, const char *name)
{
    if (*name == '@')
        return pk_grant_key(PK_GRANT_ABSTRACT, hash_name(collector, name + 1), 0);
    return pk_grant_key(PK_GRANT_SOCKET_NAME, hash_name(collector, strrchr(name, '/') + 1), 0);
}

uint64_t grant_mask_key(const struct collector *collector, const char *path)
{
    return pk_grant_key(PK_GRANT_SOCKET_NAME,
                        table_key(sensor_info(collector->sensor)->seed[0], path, strlen(path)), 1);
}
