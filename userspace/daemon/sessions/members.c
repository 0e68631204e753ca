#include "daemon/sessions/members.h"

#include <fcntl.h>
#include <fts.h>
#include <mntent.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <time.h>

#include "base/io.h"
#include "daemon/core/collector.h"
#include "event/names.h"
#include "sensor/engine/sessions.h"

enum {
    PIDFDS_MAX = 512,
    ROUNDS_MAX = 64,
};

struct listing {
    member_test *test;
    const void *context;
    struct pk_member *items;
    size_t count;
};

static void add_member(const struct pk_member *member, void *context)
{
    struct listing *listing = context;

    if (!member->exited && listing->test(member, listing->context))
        *ARRAY_PUSH(listing->items, listing->count) = *member;
}

int members_list(member_test *test, const void *context, struct pk_member **out,
                 struct error *error)
{
    struct listing listing = {test, context, NULL, 0};
    int r = sensor_members(collector.sensor, add_member, &listing);

    *out = listing.items;
    return r < 0 ? error_errno(error, r, "cannot list the members of sessions")
                 : (int)listing.count;
}

bool member_is_in(const struct pk_member *member, const void *ids)
{
    return table_get(ids, member->session) != NULL;
}

/* If a pid is a member's both before and after its pidfd is opened, it was not reused. */
static int kill_batch(member_test *test, const void *context, const struct pk_member *batch,
                      int count, struct error *error)
{
    AUTO_FREE struct pk_member *still = NULL;
    struct table opened = {0};
    int fds[PIDFDS_MAX];
    int still_count, failure = 0;

    for (int i = 0; i < count; i++) {
        bool is_new = !table_get(&opened, batch[i].pid);

        fds[i] = is_new ? pidfd_open((pid_t)batch[i].pid, 0) : -1;
        if (fds[i] >= 0)
            table_put(&opened, batch[i].pid, &fds[i]);
        else if (is_new && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
            failure = error_errno(error, errno, "cannot kill process %u", batch[i].pid);
    }
    still_count = members_list(test, context, &still, error);
    for (int i = 0; i < still_count; i++) {
        const int *fd = table_remove(&opened, still[i].pid);

        if (fd && pidfd_send_signal(*fd, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
            failure = error_errno(error, errno, "cannot kill process %u", still[i].pid);
    }
    for (int i = 0; i < count; i++)
        close_fd(&fds[i]);
    table_free(&opened);
    return still_count < 0 ? still_count : failure;
}

int members_kill(member_test *test, const void *context, struct error *error)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(test, context, &members, error);
    int failure = MIN_OF(count, 0);

    for (int done = 0; done < count; done += PIDFDS_MAX) {
        int size = MIN_OF(count - done, PIDFDS_MAX);

        failure = kill_batch(test, context, members + done, size, error) ?: failure;
    }
    return failure;
}

#define FROZEN_PREFIX "picket-frozen-"

static char *cgroup_root(struct error *error)
{
    AUTO_FCLOSE FILE *table = fopen("/proc/self/mounts", "re");

    for (const struct mntent *entry; table && (entry = getmntent(table));) {
        if (strcmp(entry->mnt_type, "cgroup2") == 0)
            return xstrdup(entry->mnt_dir);
    }
    error_format(error, 0, "cgroup2 is not mounted");
    return NULL;
}

/* Leaves `*out` null if the task has gone. */
static int cgroup_of(uint32_t tid, char **out)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/cgroup", tid);
    AUTO_BUF struct buf lines = {0};
    const char *line;
    int r;

    buf_putc(&lines, '\n');
    if ((r = read_file(AT_FDCWD, path, 65536, &lines)) < 0)
        return r == -ENOENT || r == -ESRCH ? 0 : r;
    line = strstr(buf_string(&lines), "\n0::");
    *out = line ? xmemdup(line + 4, strcspn(line + 4, "\n")) : NULL;
    return 0;
}

static int write_control(const char *folder, const char *file, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);

    return write_text(AT_FDCWD, path, text);
}

/* Returns 1 if the member had to be moved. `frozen` is the set of cgroups known to be frozen. */
static int freeze_member(const char *root, const struct pk_member *member, struct table *frozen,
                         struct error *error)
{
    AUTO_FREE char *current = NULL;
    AUTO_FREE char *tid = xasprintf("%u", member->tid);
    char id[SESSION_ID_SIZE];
    AUTO_FREE char *name =
        xasprintf("/" FROZEN_PREFIX "%s", session_id_format(member->session, id));
    AUTO_FREE char *folder = NULL;
    uint64_t key;
    bool placed;
    int r = cgroup_of(member->tid, &current);

    if (r < 0)
        return error_errno(error, r, "cannot find the cgroup of process %u", member->pid);
    if (!current)
        return 0;
    if (starts_with(current, "/.."))
        return error_set(error, EXDEV, "process %u is outside picket's cgroups", member->pid);
    placed = strcmp(strrchr(current, '/') ?: "", name) == 0;
    folder = xasprintf("%s%s%s", root, current, placed ? "" : name);
    key = table_key(0, folder, strlen(folder));
    if (!table_put(frozen, key, frozen)) {
        r = mkdir(folder, 0755) < 0 && errno != EEXIST ? -errno : 0;
        r = r ?: write_control(folder, "cgroup.freeze", "1");
    }
    if (r == 0 && !placed)
        r = write_control(folder, "cgroup.procs", tid);
    if (r == 0 || r == -ESRCH)
        return r == 0 && !placed;
    table_remove(frozen, key);
    return error_errno(error, r, "cannot freeze process %u in %s", member->pid, folder);
}

int members_freeze(const struct table *ids, bool *some, struct error *error)
{
    AUTO_FREE char *root = cgroup_root(error);
    CLEANUP(table_free) struct table frozen = {0};

    *some = false;
    if (!root)
        return -ENOENT;
    for (int round = 0; round < ROUNDS_MAX; round++) {
        AUTO_FREE struct pk_member *members = NULL;
        int count = members_list(member_is_in, ids, &members, error);
        bool settled = true;
        int failure = MIN_OF(count, 0);

        for (int i = 0; i < count; i++) {
            /* A member that has no pid yet is being forked, and needs another round. */
            int r = members[i].pid ? freeze_member(root, &members[i], &frozen, error) : 1;

            settled &= r <= 0;
            failure = r < 0 ? r : failure;
        }
        *some |= frozen.count > 0;
        if (settled)
            return failure;
        nanosleep(&(struct timespec){.tv_nsec = round * 50000L}, NULL);
    }
    return error_set(error, EAGAIN, "some processes keep leaving the frozen cgroup");
}

static int dissolve(const char *folder, struct error *error)
{
    AUTO_FREE char *list = xasprintf("%s/cgroup.procs", folder);
    int r = 0;

    /* Moving a process out thaws it. Those inside are frozen, so they cannot fork or exit. */
    for (int round = 0; round < ROUNDS_MAX && r == 0; round++) {
        AUTO_BUF struct buf pids = {0};
        char *rest;

        r = read_file(AT_FDCWD, list, 64 << 20, &pids);
        rest = buf_string(&pids);
        for (const char *pid; r == 0 && (pid = strsep(&rest, "\n")) && *pid;) {
            r = write_control(folder, "../cgroup.procs", pid);
            r = r == -ESRCH ? 0 : r;
        }
        if (rmdir(folder) == 0 || errno == ENOENT)
            return 0;
    }
    /* If the parent cgroup no longer takes processes, thaw them where they are. */
    r = write_control(folder, "cgroup.freeze", "0");
    return r < 0 ? error_errno(error, r, "cannot thaw %s", folder) : 0;
}

int members_thaw(const struct table *ids, struct error *error)
{
    AUTO_FREE char *root = cgroup_root(error);
    FTS *walk;
    int failure = 0;

    if (!root)
        return -ENOENT;
    walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return error_errno(error, errno, "cannot list %s", root);
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        uint64_t id;

        if ((entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) &&
            entry->fts_errno != ENOENT)
            failure = error_errno(error, entry->fts_errno, "cannot list %s", entry->fts_path);
        if (entry->fts_info == FTS_DP && starts_with(entry->fts_name, FROZEN_PREFIX) &&
            session_id_parse(entry->fts_name + strlen(FROZEN_PREFIX), &id) && table_get(ids, id))
            failure = dissolve(entry->fts_path, error) ?: failure;
    }
    fts_close(walk);
    return failure;
}
