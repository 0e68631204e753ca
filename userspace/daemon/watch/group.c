#include "daemon/watch/group.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "container/identify.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/request.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/start.h"
#include "daemon/watch/arguments.h"
#include "daemon/watch/process_context.h"
#include "daemon/watch/watches.h"
#include "detect/lists.h"
#include "sensor/attach.h"
#include "sensor/engine/upkeep.h"
#include "sensor/labels/finds.h"

static void close_processes(struct group *group)
{
    while (group->count)
        process_close(&group->processes[--group->count]);
    free(take_ptr(group->processes));
}

static bool is_in_group(const struct pk_member *member, const void *context)
{
    const struct group *group = context;

    return member->pid && member->session == group->holding_id && member->anchor == group->anchor;
}

static void group_find(struct group *group)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(is_in_group, group, &members, NULL);

    close_processes(group);
    for (int i = 0; i < count; i++) {
        AUTO_PROCESS(process);
        /* A process whose first thread has exited is known by another. */
        bool is_only_thread_left = i + 1 == count && !group->count;

        group->ran |= (members[i].flags & PK_MEMBER_RAN) && members[i].tid == members[i].pid;
        if ((members[i].tid != members[i].pid && !members[i].stop_reason && !is_only_thread_left) ||
            process_open(members[i].tid, &process) < 0)
            continue;
        process.is_halted = members[i].stop_reason;
        *ARRAY_PUSH(group->processes, group->count) = process;
        process.folder = -1;
    }
    if (group->count)
        qsort(group->processes, group->count, sizeof(struct process), processes_by_age);
}

/* Finds the group's cgroup. For a namespace, or after a move, that is its first process's. */
static int group_cgroup(const struct group *group, char **out)
{
    AUTO_TASK_LOCATION struct task_location where = {0};
    const char *end;

    /* This also shows that the pid was not reused before the folder was opened. */
    if (sensor_locate(collector.sensor, group->processes[0].folder, &where) < 0 ||
        where.session != group->holding->id)
        return -ESRCH;
    end = buf_string(&where.path);
    for (unsigned depth = 1; depth <= where.depth && where.cgroups[depth - 1] != group->anchor;
         depth++)
        end += 1 + strcspn(end + 1, "/");
    *out = where.depth ? xmemdup(where.path.data, (size_t)(end - where.path.data)) : xstrdup("/");
    return 0;
}

static bool is_chosen(const struct session *holding, const char *cgroup, struct text packed)
{
    struct workload workload = workload_unpack(packed);

    if (holding->spec.anchor)
        return true;
    if (container_classify(cgroup) == CGROUP_MONITOR)
        return false;
    for (size_t i = 0; i < holding->spec.pods.count; i++) {
        if (pod_matches(&workload, holding->spec.pods.items[i]))
            return true;
    }
    return !holding->spec.pods.count;
}

static int spare(struct group *group, struct error *error)
{
    int r = sensor_bind(collector.sensor, group->anchor, group->holding->slot, true, error);

    group_find(group);
    sensor_release(collector.sensor, group->holding->slot, group->anchor);
    /* A process that was listed as running may have been halted since. */
    for (const struct process *at = group->processes; at < group->processes + group->count; at++) {
        if (at->is_halted || !at->is_stopped)
            pidfd_send_signal(at->folder, SIGCONT, NULL, 0);
    }
    return r;
}

static int make_draft(struct group *group, const char *cgroup, struct text workload,
                      struct error *error)
{
    const struct session *holding = group->holding;
    bool is_hook = holding->spec.anchor != 0;
    AUTO_SPEC struct session_spec spec = {.origin = is_hook ? ORIGIN_HOOK : ORIGIN_CGROUP,
                                          .watch = is_hook ? 0 : holding->id,
                                          .anchor = group->anchor,
                                          .cgroup = xstrdup(cgroup),
                                          .caller = holding->spec.caller};

    if (holding->spec.workload.size)
        workload = buf_text(&holding->spec.workload);
    buf_append(&spec.workload, workload.data, workload.size);
    /* A rootless container may run as any of its user's subordinate ids, but is that user's. */
    return process_context_draft(group->processes, spec.caller ? &holding->user : NULL, &spec,
                                 session_policy(holding)->cached->policy, &group->waiter,
                                 &group->draft, error);
}

static int start_session(struct group *group, const struct cgroup_owner *owner,
                         struct table *arguments, struct error *error)
{
    const struct session *holding = group->holding;
    CLEANUP(guard_report_free) struct guard_report report = {0};
    struct session *draft = group->draft;

    draft->spec.partial = group->ran;
    draft->layer_count = holding->layer_count;
    for (unsigned i = 0; i < holding->layer_count; i++) {
        const struct layer *layer = &holding->layers[i];

        layer_choose(&draft->layers[i], layer->cached, layer->mode, layer->administrator);
    }
    if (owner->opaque && !owner->opaque_claimed)
        admit_sandbox(draft, owner->opaque, &report);
    /* The last wait comes before the session is made, since one that has no member ends. */
    return start_prepare(draft, &group->waiter, error)
               ?: arguments_fetch(group->processes, group->count, &group->waiter, arguments)
               ?: start_empty(draft, (struct pk_session){.record = holding->live->record},
                              group->processes[0].folder, &group->waiter, &report, error);
}

/* Leaves `*out` null if the group is not to have a session. */
static int choose_session(struct group *group, struct table *arguments, struct session **out,
                          struct error *error)
{
    struct session *bound = session_find(sensor_bound(collector.sensor, group->anchor));
    struct cgroup_owner owner = {0};
    AUTO_FREE char *cgroup = NULL;
    int r;

    if (bound && !bound->live->holding && bound->phase == PHASE_RUNNING && session_tasks(bound)) {
        *out = bound;
        return arguments_fetch(group->processes, group->count, &group->waiter, arguments);
    }
    if ((r = group_cgroup(group, &cgroup)) < 0)
        return r;
    if (!group->holding->spec.anchor)
        r = process_context_identify(cgroup, &group->waiter, &owner, error);
    if (r == 0 && !is_chosen(group->holding, cgroup, owner.workload))
        return spare(group, error);
    if (r == 0 && !group->draft)
        r = make_draft(group, cgroup, owner.workload, error);
    if (r == 0 && (r = start_session(group, &owner, arguments, error)) == 0) {
        *out = take_ptr(group->draft);
        ingest_opaque((*out)->ingest, owner.opaque);
    }
    if (r < 0 && r != WAITING)
        error_prefix(error, "%.300s", cgroup);
    return r;
}

/* The members move before the anchor is bound, since an empty session takes no new task. */
static int move_in(struct group *group, struct session *session, const struct table *arguments,
                   struct error *error)
{
    int r;

    group_find(group);
    if (group->ran && __atomic_load_n(&group->holding->live->exposed, __ATOMIC_RELAXED))
        __atomic_store_n(&session->live->exposed, 1, __ATOMIC_RELAXED);
    sensor_move(collector.sensor, group->holding->slot, group->anchor, session->slot);
    for (struct process *at = group->processes; at < group->processes + group->count; at++) {
        if (!at->is_halted)
            arguments_describe(at, arguments, session);
    }
    r = sensor_bind(collector.sensor, group->anchor, session->slot, false, error);
    if (r == 0 && group->holding->spec.anchor)
        holding_close(group->holding);
    return r;
}

int group_settle(struct group *group, struct error *error)
{
    CLEANUP(table_free_values) struct table arguments = {0};
    struct session *session = NULL;
    int r;

    group->holding = session_find(group->holding_id);
    group_find(group);
    r = group->count ? choose_session(group, &arguments, &session, error) : -ESRCH;
    if (r == WAITING)
        close_processes(group);
    return r == 0 && session ? move_in(group, session, &arguments, error) : r;
}

static bool is_halted_in_group(const struct pk_member *member, const void *group)
{
    return member->stop_reason && is_in_group(member, group);
}

bool group_refuse(struct group *group)
{
    bool kills = false;
    struct error error;

    for (size_t i = 0; i < group->count; i++)
        kills |= group->processes[i].is_halted;
    if (members_kill(is_halted_in_group, group, &error) == 0)
        return kills;
    warnings_add(SENSOR_KILL_FAILED, error.message);
    return false;
}

void group_free(struct group *group)
{
    close_processes(group);
    start_abandon(&group->draft);
    waiter_clear(&group->waiter);
    free(group);
}
