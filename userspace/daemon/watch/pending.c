#include "daemon/watch/pending.h"

#include "daemon/core/intake.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/session.h"
#include "daemon/watch/arguments.h"
#include "daemon/watch/group.h"
#include "daemon/watch/process.h"
#include "sensor/attach.h"

enum {
    SOON_MS = 2,
    RETRY_MS = 1000,
    QUIET_MS = 60000,
    STOP_PATIENCE_MS = 2000,
    GATHER_PASSES = 2,
};

/* The times are those of clock_ms(). */
static struct {
    struct table groups; /* those that wait for a worker */
    unsigned round;
    uint64_t seen; /* sensor_join_count() */
    uint64_t retry_at, patience_until, gather_at, warn_at;
    unsigned pause; /* between tries */
} pending;

static void refuse(struct group *group, const char *why)
{
    bool killed = group_refuse(group);

    if (!killed && clock_ms() < pending.warn_at)
        return;
    pending.warn_at = clock_ms() + QUIET_MS;
    announce_status(NULL, SEVERITY_HIGH, "not_attached", "no session for %s; %s", why,
                    killed ? "the process was killed before it ran"
                           : "its processes stay confined in the watch's own session");
}

static struct group *meet_group(uint64_t key, const struct pk_member *member)
{
    struct group *group = table_get(&pending.groups, key);

    if (!group) {
        group = xcalloc(1, sizeof(*group));
        *group = (struct group){.holding_id = member->session, .anchor = member->anchor};
        table_put(&pending.groups, key, group);
    }
    group->round = pending.round;
    return group;
}

/* Returns whether it is worth trying again at once. */
static bool settle_group(uint64_t key, const struct pk_member *member)
{
    struct group *group = meet_group(key, member);
    struct error error = {""};
    int r;

    if (!waiter_take_turn(&group->waiter) || (r = group_settle(group, &error)) == WAITING)
        return false;
    if (r < 0 && r != -ESRCH)
        refuse(group, error.message);
    group_free(table_remove(&pending.groups, key));
    return r == 0 || r == -ESRCH;
}

/* Frees the groups that the latest round did not meet. */
static void forget_empty_groups(void)
{
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&pending.groups, &position));) {
        if (((struct group *)entry->value)->round == pending.round)
            continue;
        group_free(table_remove(&pending.groups, entry->key));
        position = 0;
    }
}

static bool is_held(const struct pk_member *member, const void *unused)
{
    const struct session *session = session_find(member->session);

    (void)unused;
    return member->pid && session && session->live->holding;
}

static bool settle_groups(void)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(is_held, NULL, &members, NULL);
    CLEANUP(table_free) struct table done = {0};
    bool again = false;

    pending.round++;
    for (int i = 0; i < count; i++) {
        struct session *holding = session_find(members[i].session);
        uint64_t key = members[i].anchor ^ holding->id;

        if (holding->killed || table_put(&done, key, holding))
            continue;
        again |= settle_group(key, &members[i]);
        intake_keep_up();
    }
    return again;
}

static bool is_halted(const struct pk_member *member, const void *unused)
{
    return member->stop_reason && !is_held(member, unused);
}

/* While a worker reads its arguments, the process waits as a group of its own. */
static void wake(uint64_t key, const struct pk_member *member, const struct process *process)
{
    struct waiter *waiter = &meet_group(key, member)->waiter;
    CLEANUP(table_free_values) struct table arguments = {0};

    if (!waiter_take_turn(waiter) || arguments_fetch(process, 1, waiter, &arguments) == WAITING)
        return;
    arguments_describe(process, &arguments, session_find(member->session));
    sensor_resume(collector.sensor, process->folder);
    group_free(table_remove(&pending.groups, key));
}

/* Returns whether some are left. The signal that stops a task can arrive after the news of it. */
static bool wake_halted(void)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(is_halted, NULL, &members, NULL);
    uint64_t *patience = &pending.patience_until;
    bool waiting = count < 0;

    for (int i = 0; i < count; i++) {
        AUTO_PROCESS(process);
        uint64_t key;

        if (!session_find(members[i].session) || process_open(members[i].tid, &process) < 0)
            continue;
        key = table_key(process.start, &process.pid, sizeof(process.pid));
        if (process.is_stopped || table_get(&pending.groups, key) ||
            (*patience && clock_ms() >= *patience))
            wake(key, &members[i], &process);
        else
            waiting = true;
    }
    *patience = !waiting ? 0 : *patience ?: clock_ms() + STOP_PATIENCE_MS;
    return waiting;
}

static int join_by_cgroup(int folder, void *sensor)
{
    sensor_join(sensor, folder, 0, PK_JOIN_BY_CGROUP);
    return 0;
}

/* The second pass finds the threads that a listing skips while others exit. */
void pending_gather(void)
{
    sensor_gather(collector.sensor, PK_GATHER_CGROUPS, 0, 0);
    for (int pass = 0; pass < GATHER_PASSES; pass++) {
        AUTO_FREE uint32_t *pids = NULL;
        size_t count = processes_list(&pids);

        for (size_t i = 0; i < count; i++) {
            AUTO_PROCESS(process);

            if (process_find(pids[i], &process) == 0)
                process_each_thread(&process, join_by_cgroup, collector.sensor);
            intake_keep_up();
        }
    }
    sensor_gather(collector.sensor, PK_GATHER_NONE, 0, 0);
    /* The kernel does not count these as joins, so make pending_settle() look anyway. */
    pending.seen--;
}

static void note_missed(void)
{
    bool is_news = !pending.gather_at;

    if (sensor_take_missed(collector.sensor)) {
        pending.gather_at = pending.gather_at ?: clock_ms() + RETRY_MS;
        if (is_news && clock_ms() >= pending.warn_at) {
            pending.warn_at = clock_ms() + QUIET_MS;
            announce_status(NULL, SEVERITY_HIGH, "not_attached",
                            "a task found no room in a session: it was killed, or if another "
                            "process moved it, it is not confined until there is room");
        }
    } else if (pending.gather_at && clock_ms() >= pending.gather_at) {
        pending.gather_at = 0;
        pending_gather();
    }
}

static bool has_waiting(void)
{
    for (struct session *session = session_first(); session; session = session->next) {
        if (session->live->holding && session_tasks(session))
            return true;
    }
    return false;
}

static bool has_due_group(void)
{
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&pending.groups, &position));) {
        if (((struct group *)entry->value)->waiter.due <= clock_ms())
            return true;
    }
    return false;
}

void pending_settle(void)
{
    uint64_t news;
    bool again;

    note_missed();
    news = sensor_join_count(collector.sensor);
    /* Without the responder no file can be marked, so those that are stopped stay so. */
    if (responder_is_down() ||
        (news == pending.seen && !has_due_group() &&
         (clock_ms() < pending.retry_at || !(pending.patience_until || has_waiting()))))
        return;
    pending.pause =
        news == pending.seen && !has_due_group() ? MIN_OF(2 * pending.pause, RETRY_MS) : SOON_MS;
    pending.seen = news;
    again = settle_groups() && has_waiting();
    again |= wake_halted();
    forget_empty_groups();
    pending.retry_at = clock_ms() + (again ? pending.pause : RETRY_MS);
    if (again)
        loop_wake_within(pending.pause);
}

bool pending_is_busy(uint64_t holding)
{
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&pending.groups, &position));) {
        if (!holding || ((struct group *)entry->value)->holding_id == holding)
            return true;
    }
    return false;
}

void pending_cancel(void)
{
    pending.round++;
    forget_empty_groups();
}
