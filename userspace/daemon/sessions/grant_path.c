#include "daemon/sessions/grant_path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/mountinfo.h"
#include "base/rooted.h"
#include "daemon/sessions/members.h"
#include "logic/grant.h"

#define KERNEL_MINOR_BITS 20
#define FIND_MS 10000

static bool is_member_of(const struct pk_member *member, const void *session)
{
    return member->session == ((const struct session *)session)->id;
}

/*
 * Returns the folder in /proc of a process that sees files as the session did at its start. A
 * member could have mounted a secret on the path, so a member is chosen only for a container.
 */
static char *find_viewer(const struct session *session)
{
    AUTO_FREE struct pk_member *members = NULL;
    uint64_t first = session->spec.pid;
    int count, chosen = 0;

    if (!session->spec.enclosed) {
        if (session->launcher || !session->ingest)
            return xasprintf("/proc/%u", (unsigned)session->spec.launcher);
        return xstrdup("/proc/self");
    }
    count = members_list(is_member_of, session, &members, NULL);
    for (int i = 0; i < count; i++) {
        if (members[chosen].tid != first &&
            (members[i].tid == first || members[i].tid < members[chosen].tid))
            chosen = i;
    }
    return xasprintf("/proc/%u", count > 0 ? members[chosen].tid : 0);
}

/* Opens as much of the path as exists, and sets `*found` to the length of that part. */
static int open_existing(int root, const char *path, bool follow, size_t *found)
{
    unsigned resolve = RESOLVE_IN_ROOT | (follow ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS);
    AUTO_FREE char *part = xstrdup(path);

    for (;;) {
        int fd =
            open_resolved(root, *part ? part : "/", O_PATH | (follow ? 0 : O_NOFOLLOW), resolve);

        *found = strlen(part);
        if (!*part || (fd != -ENOENT && fd != -EACCES))
            return fd;
        *strrchr(part, '/') = '\0';
    }
}

static int find_in_worker(struct unpacker *request, const int *fds, size_t count,
                          struct error *error)
{
    const char *path = unpack_string(request);
    size_t found = 0;
    AUTO_CLOSE int fd = open_existing(fds[0], path, unpack_number(request, true), &found);
    AUTO_BUF struct buf answer = {0};
    AUTO_FREE char *joined = NULL;
    char link[FD_PATH_SIZE], start[PATH_MAX];
    struct statx info;
    ssize_t size;

    (void)count;
    if (fd < 0)
        return error_errno(error, fd, "cannot find %.200s", path);
    if ((size = readlink(fd_path(link, fd), start, sizeof(start))) < 0 ||
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MNT_ID, &info) < 0)
        return error_errno(error, errno, "cannot examine %.200s", path);
    joined = xasprintf("%.*s%s", (int)size, start, path + found);
    pack_string(&answer, joined);
    pack_number(&answer, path[found] ? 0 : info.stx_mode);
    pack_number(&answer, info.stx_mnt_id);
    return waiter_answer(&answer);
}

WORKER_JOB(find_job, .name = "finds a granted path", .allowed = CONFINE_READS,
           .deadline_ms = FIND_MS, .run = find_in_worker);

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

int grant_path_find(const struct session *session, const char *path, bool follow,
                    struct waiter *waiter, struct grant_path *out, struct error *error)
{
    AUTO_FREE char *viewer = find_viewer(session);
    AUTO_FREE char *link = xasprintf("%s/root", viewer);
    AUTO_CLOSE int root = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUF struct buf request = {0};
    struct worker_call call = {
        .job = &find_job, .user = &session->user, .request = &request, .fds = &root, .fd_count = 1};
    struct unpacker answer;
    const char *real;
    uint64_t mount;
    int r;

    if (root < 0)
        return error_errno(error, errno, "cannot find %.200s", path);
    pack_string(&request, path);
    pack_number(&request, follow);
    r = waiter_call(waiter, table_key(session->id, request.data, request.size), call, &answer,
                    error);
    if (r < 0)
        return r;
    real = unpack_string(&answer);
    out->mode = (mode_t)unpack_number(&answer, UINT16_MAX);
    mount = unpack_number(&answer, UINT64_MAX);
    if ((r = waiter_check_answer(&answer, &find_job, error)) < 0)
        return r;
    out->real = real && *real == '/' ? path_plain(real) : NULL;
    if (!out->real || place_in_mount(viewer, mount, out) < 0)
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

static uint64_t hash_name(const char *text)
{
    const uint64_t *seed = sensor_info(collector.sensor)->seed;
    struct pk_hasher hasher = {.seed = {seed[0], seed[1]}};
    struct pk_name name = {.size = (uint32_t)strnlen(text, PK_NAME_MAX)};

    memcpy(name.bytes, text, name.size);
    return pk_hash_name(&hasher, &name);
}

void grant_add_path(struct grant *grant, const struct grant_path *path, uint8_t access, bool below)
{
    AUTO_FREE char *copy = xstrdup(path->within);
    uint64_t names[PK_GRANT_DEPTH_MAX], key = pk_path_start(path->device), reversed = 0;
    size_t count = 0;
    char *rest;

    for (const char *name = strtok_r(copy, "/", &rest); name && count < ARRAY_SIZE(names);
         name = strtok_r(NULL, "/", &rest)) {
        names[count] = hash_name(name);
        key = pk_mix(key, names[count++]);
    }
    grant_add_key(grant, pk_grant_key(below ? PK_GRANT_FOLDER : PK_GRANT_FILE, key, 0), access);
    while (count)
        reversed = pk_mix(reversed, names[--count]);
    if (path->overlay && !below)
        grant_add_key(grant, pk_grant_key(PK_GRANT_LAYER_FILE, reversed, 0), access);
}

uint64_t grant_socket_key(const char *name)
{
    if (*name == '@')
        return pk_grant_key(PK_GRANT_ABSTRACT, hash_name(name + 1), 0);
    return pk_grant_key(PK_GRANT_SOCKET_NAME, hash_name(strrchr(name, '/') + 1), 0);
}

uint64_t grant_mask_key(const char *path)
{
    return pk_grant_key(PK_GRANT_SOCKET_NAME,
                        table_key(sensor_info(collector.sensor)->seed[0], path, strlen(path)), 1);
}
