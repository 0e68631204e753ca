/* Enrols an outsider in a session when it enters a watched cgroup. */
#pragma once

#include "hooks/membership.h"
#include "lib/runtime.h"

#define CLONE_INTO_CGROUP 0x200000000ULL

/*
 * Whether the task must never be enrolled: the collector, the init process of the host or of the
 * collector's namespace, a kernel thread, or a task that is exiting.
 */
PK_FUNCTION int is_never_enrolled(__u64 task)
{
    const struct pk_watching *watching = watching_of();
    __u64 leader = task_leader(task);

    return !watching || leader == watching->collector || task_tid(leader) == 1 ||
           KREAD(pid, KPOINTER(task_struct, leader, thread_pid), numbers[0].nr) == 1 ||
           !KPOINTER(task_struct, task, mm) || KREAD(task_struct, task, flags) & PF_EXITING;
}

PK_INLINE void count_missed(void)
{
    struct pk_watching *watching = watching_of();

    if (watching)
        __sync_fetch_and_add(&watching->missed, 1);
}

/* The new member is a tool until the collector has worked out its role. */
PK_INLINE bool outsider_enrol(__u64 task, __u32 slot, __u64 anchor)
{
    return member_create(task, slot, PK_ROLE_TOOL, PK_MEMBER_RAN, anchor) && member_number(task);
}

enum join_result {
    JOIN_UNWATCHED,
    JOIN_DONE,
    JOIN_NO_ROOM,
};

/* Returns an enum join_result. */
PK_FUNCTION int join_by_cgroup(__u64 task)
{
    const struct pk_watching *watching = watching_of();
    struct placement placement = {.cgroup = task_cgroup(task)};

    if (!watching || is_never_enrolled(task) || !placement_find(&placement, task))
        return JOIN_UNWATCHED;
    const struct pk_session *session = session_at(placement.slot);
    int result = JOIN_UNWATCHED;

    if (session && (session->holding != PK_HOLDING_IGNORE || watching->collector))
        result = outsider_enrol(task, placement.slot, placement.anchor) ? JOIN_DONE : JOIN_NO_ROOM;
    session_unclaim(placement.slot);
    if (result == JOIN_NO_ROOM)
        count_missed();
    return result;
}

/*
 * Whether stopping the task would disturb its parent. A shell with job control would report the
 * stop, and the four programs named here would stop themselves too.
 */
PK_FUNCTION int parent_minds_stop(__u64 task)
{
    __u64 parent = task_parent(task), signal = KPOINTER(task_struct, task, signal);
    __u64 name = dentry_short_name(task_program(parent));

    if (name == WORD("sudo") || name == WORD("su") || name == WORD("runuser") ||
        name == WORD("nsenter"))
        return 1;
    return KPOINTER(signal_struct, signal, tty) &&
           KPOINTER(signal_struct, signal, pids[PIDTYPE_SID]) ==
               KPOINTER(signal_struct, KPOINTER(task_struct, parent, signal), pids[PIDTYPE_SID]);
}

/*
 * If the task is in a holding session, wakes the collector. If `why` is nonzero the task must be
 * the current one, and it is stopped so that its root and home folders can be labelled before it
 * runs. If something else continues it, the holding session's policy applies. Returns whether it
 * was stopped.
 */
PK_FUNCTION int holding_admit(__u64 task, __u32 why, int is_new)
{
    struct pk_watching *watching = watching_of();
    struct pk_member *member = member_of(task);
    const struct pk_session *session = member ? session_at(member->slot) : NULL;

    if (!watching || !session || !session->holding || member->stop_reason)
        return 0;
    bool waits = session->holding == PK_HOLDING_WAIT;

    if (why && member->pid && (waits || (watching->collector && !parent_minds_stop(task))) &&
        bpf_send_signal(SIGSTOP) == 0) {
        if (is_new)
            member->flags &= ~PK_MEMBER_RAN;
        member->stop_reason = why;
    }
    __sync_fetch_and_add(&watching->joins, 1);
    if (watching->collector)
        emit_simple(member, PK_EMPTY, 0);
    return member->stop_reason != PK_STOP_NONE;
}

PK_INLINE bool has_watches(void)
{
    const struct pk_watching *watching = watching_of();

    return watching && watching->end;
}

/* Enrols the current task, if need be, before its exec is recorded. Returns 1 if it was stopped. */
PK_FUNCTION int join_at_exec(__u64 task)
{
    if (!has_watches())
        return 0;
    bool is_new = !member_of(task);

    if (is_new && !is_setting_up(task) && join_by_cgroup(task) == JOIN_NO_ROOM)
        bpf_send_signal(SIGKILL);
    struct pk_member *member = member_of(task);
    const struct pk_session *session = member ? session_at(member->slot) : NULL;

    if (!session || !session->holding)
        return 0;
    if (is_new) {
        member->subject.role = PK_ROLE_AGENT;
        member->flags |= PK_MEMBER_LAUNCHING;
    }
    return holding_admit(task, PK_STOP_EXEC, is_new);
}

struct threads {
    __u64 head, at;
    __u64 leader;
};

PK_STEP thread_follow(__u64 turn, void *context)
{
    struct threads *threads = context;
    const struct pk_member *leader = member_of(threads->leader);

    threads->at = KPOINTER(list_head, threads->at, next);
    if (!leader || !threads->at || threads->at == threads->head)
        return 1;
    __u64 task = threads->at - KOFFSET(task_struct, thread_node);

    if (!member_of(task) && !is_never_enrolled(task) &&
        !(member_add(leader, task) && member_number(task)))
        count_missed();
    return 0;
}

/* The kernel holds a lock here that keeps the process's threads from starting or exiting. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_migration, struct cgroup *cgroup, const char *path, struct task_struct *moved)
{
    __u64 task = address_of(moved);
    __u64 head = KPOINTER(task_struct, task, signal) + KOFFSET(signal_struct, thread_head);
    struct threads threads = {.head = head, .at = head, .leader = task};
    bool is_self = task_leader(task) == task_leader(bpf_get_current_task());

    if (!has_watches() || member_of(task) || runtime_of(task) != RUNTIME_NONE)
        return 0;
    int result = join_by_cgroup(task);

    if (result == JOIN_NO_ROOM && is_self)
        bpf_send_signal(SIGKILL);
    if (result != JOIN_DONE)
        return 0;
    bpf_loop(PK_DEPTH_MAX, thread_follow, &threads, 0);
    holding_admit(task, is_self ? PK_STOP_MOVE : PK_STOP_NONE, true);
    return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_cgroup_removal, struct cgroup *cgroup)
{
    __u64 anchor = cgroup_id(address_of(cgroup));

    /* cgroup v1 hierarchies have their own ids, which could collide with a binding's. */
    if (KREAD(cgroup_root, KPOINTER(cgroup, address_of(cgroup), root), hierarchy_id) == 0)
        bpf_map_delete_elem(&bindings, &anchor);
    return 0;
}

PK_STEP ancestor_climb(__u64 turn, void *context)
{
    __u64 *task = context;
    __u64 parent = task_parent(*task);

    if (member_of(*task) || !parent || parent == *task)
        return 1;
    *task = parent;
    return 0;
}

/* Whether the nearest member among the task's process and its ancestors is in session `slot`. */
PK_FUNCTION int descends_from(__u64 task, __u32 slot)
{
    __u64 at = task_leader(task);

    bpf_loop(PK_DEPTH_MAX, ancestor_climb, &at, 0);
    const struct pk_member *member = member_of(at);

    return member && member->slot == slot;
}

PK_INLINE bool is_gathered(const struct pk_watching *watching, __u64 task)
{
    __u64 rights = KPOINTER(task_struct, task, real_cred);

    return watching->gathering == PK_GATHER_TREE &&
           (watching->gather_uid == -1U ||
            (KREAD(cred, rights, uid.val) == watching->gather_uid &&
             KREAD(cred, rights, euid.val) == watching->gather_uid)) &&
           descends_from(task, watching->gather_slot);
}

PK_FUNCTION int join_at_fork(__u64 child, __u64 clone_flags)
{
    const struct pk_watching *watching = watching_of();
    __u64 task = bpf_get_current_task();
    const struct pk_member *parent = member_of(task);

    if (parent) {
        /* The parent joined during this fork. On compat, adopt_child() has added the child. */
        if (!PK_COMPAT && !(member_add(parent, child) && member_number(child)))
            count_missed();
        return 0;
    }
    if (!watching || (!watching->gathering && !(clone_flags & CLONE_INTO_CGROUP)) ||
        member_of(child))
        return 0;
    if (is_gathered(watching, task)) {
        if (!outsider_enrol(child, watching->gather_slot, 0))
            count_missed();
    } else if (watching->end && runtime_of(task) == RUNTIME_NONE &&
               join_by_cgroup(child) == JOIN_DONE) {
        holding_admit(child, PK_STOP_NONE, true);
    }
    return 0;
}
