/* Session membership. Every task that a member creates is a member until the task is freed. */
#pragma once

#include "lib/emit.h"
#include "lib/untracked.h"

ARRAY_MAP(quotas, struct pk_quota, PK_SESSIONS_MAX, 0);

PK_INLINE struct pk_quota *quota_at(__u32 index)
{
    return bpf_map_lookup_elem(&quotas, &index);
}

PK_INLINE void quota_charge(__u32 index, __s64 tasks)
{
    struct pk_quota *all = quota_at(0), *user = index ? quota_at(index) : NULL;

    if (all)
        __sync_fetch_and_add(&all->held, tasks);
    if (user)
        __sync_fetch_and_add(&user->held, tasks);
}

/* Defined in hooks/join.h. Handles a child that did not inherit membership from its parent. */
PK_FUNCTION int join_at_fork(__u64 child, __u64 clone_flags);

PK_FUNCTION int emit_simple(const struct pk_member *member, __u32 type, __u32 value)
{
    struct scratch *scratch = member ? scratch_for(member, bpf_get_current_task(), type) : NULL;

    if (!scratch)
        return member && type != PK_EMPTY ? scratch_missing(member->session, member->slot) : 0;
    if (type == PK_EXIT) {
        scratch->record.detail.exit.status = value;
    } else if (type == PK_TASK_LIMIT) {
        scratch->record.detail.operation.pid = value;
        scratch->verdict.outcome = PK_DENIED;
        scratch->verdict.flags = PK_FLAG_BOUND;
    } else {
        scratch->record.flags = PK_FLAG_CONTEXT;
    }
    emit(scratch);
    scratch_release(scratch);
    return 0;
}

/* Takes the member out of its session's task count, at most once. Returns 1 if it was the last. */
PK_FUNCTION int member_retire(struct pk_member *member)
{
    if (!member)
        return 0;
    member->exited = 1;
    if (__sync_lock_test_and_set(&member->count_state, PK_COUNT_RETIRED) != PK_COUNT_RUNNING)
        return 0;
    struct pk_session *session = session_of(member->session, member->slot);

    return session && __sync_fetch_and_add(&session->tasks, -1) == 1;
}

PK_FUNCTION int member_remove(__u64 task)
{
    struct pk_member *member = member_of(task);

    if (!member)
        return 0;
    struct pk_session *account = session_of(member->account, member->account_slot);
    __u32 quota = member->quota;

    /* If a fork fails late, the child is freed without ever exiting. */
    member_retire(member);
    if (member_delete(task))
        return 0;
    quota_charge(quota, -1);
    if (account)
        __sync_fetch_and_add(&account->held, -1);
    return 0;
}

/* Whether the member's session or user has at least `extra` tasks more than its quota. */
PK_INLINE bool exceeds_quota_by(const struct pk_member *member, __u64 extra)
{
    const struct pk_session *account = session_of(member->account, member->account_slot);
    const struct pk_quota *all = quota_at(0), *user = account ? quota_at(account->quota) : NULL;
    const struct pk_globals *shared = globals_of();

    if (!account || !all || !user || !shared)
        return true;
    __u64 own = account->quota ? user->held : account->held, scale = shared->scale;

    return account->held >= (PK_SESSION_TASKS_MAX + extra) * scale ||
           own >= (PK_USER_TASKS_MAX + extra) * scale ||
           (own >= PK_FEW_TASKS * scale &&
            all->held >= (PK_MEMBERS_MAX - PK_RESERVED_TASKS + extra) * scale);
}

PK_INLINE bool is_over_quota(const struct pk_member *member)
{
    return exceeds_quota_by(member, 0);
}

/* The task may be running, so its entry is filled before it is inserted. Returns 0 if full. */
PK_INLINE int member_enter(struct pk_member *member, __u64 task)
{
    struct pk_session *session = session_of(member->session, member->slot);
    struct pk_session *account = session ? session_at(session->root_slot) : NULL;

    if (!session || !account)
        return 0;
    /* An entry copied from a member that was being moved may hold the old session's id. */
    member->session = session->id;
    member->account = account->id;
    member->account_slot = session->root_slot;
    member->quota = account->quota;
    quota_charge(member->quota, 1);
    __sync_fetch_and_add(&session->tasks, 1);
    __sync_fetch_and_add(&account->held, 1);
    long failed = member_insert(task, member);

    if (failed) {
        quota_charge(member->quota, -1);
        __sync_fetch_and_add(&session->tasks, -1);
        __sync_fetch_and_add(&account->held, -1);
    }
    /* The entry already exists if another copy of this program has run, as during an upgrade. */
    return !failed || failed == -EEXIST;
}

/* Makes `task` a member with the session, program and role of `model`. */
PK_FUNCTION int member_add(const struct pk_member *model, __u64 task)
{
    if (!model)
        return 0;
    struct pk_member member = *model;

    member.pid = member.tid = member.exited = member.reported = member.count_state =
        member.stop_reason = 0;
    member.flags &= ~PK_MEMBER_VIA_ENV;
    return member_enter(&member, task);
}

/* Makes an outsider a member of the outermost session in `slot`, with no program yet. */
PK_FUNCTION int member_create(__u64 task, __u32 slot, __u32 role, __u32 flags, __u64 anchor)
{
    const struct pk_session *session = session_at(slot);

    if (!session)
        return 0;
    struct pk_member member = {.session = session->id,
                               .account = session->id,
                               .anchor = anchor,
                               .subject.role = role,
                               .slot = slot,
                               .account_slot = slot,
                               .flags = flags};

    return !is_over_quota(&member) && member_enter(&member, task);
}

/* Removes a member whose task goes on running. */
PK_FUNCTION int member_release(__u64 task)
{
    const struct pk_member *member = member_of(task);
    __u32 tid = member ? member->tid : 0;

    if (PK_COMPAT && tid && !member->exited)
        bpf_map_delete_elem(&threads, &tid);
    return member_remove(task);
}

/* Stores a member's pid and tid, which change if a non-leader thread execs. Returns 0 if full. */
PK_FUNCTION int member_number(__u64 task)
{
    struct pk_member *member = member_of(task);

    if (!member)
        return 0;
    __u32 old = member->tid, tid = task_tid(task);

    member->pid = task_tid(task_leader(task));
    member->tid = tid;
    if (!PK_COMPAT || old == tid)
        return 1;
    if (old)
        bpf_map_delete_elem(&threads, &old);
    return bpf_map_update_elem(&threads, &tid, &task, BPF_ANY) == 0;
}

/*
 * Called when the current task forks or exits. A member that runs as root can edit the host's
 * resolv.conf, so the collector stops taking that session's resolvers from it.
 */
PK_FUNCTION int note_root(const struct pk_member *member)
{
    if (!member || member->flags & PK_MEMBER_LAUNCHING)
        return 0;
    struct pk_session *account = session_of(member->account, member->account_slot);
    __u64 cred = KPOINTER(task_struct, bpf_get_current_task(), real_cred);

    if (account && (!KREAD(cred, cred, uid.val) || !KREAD(cred, cred, euid.val)))
        account->had_root = 1;
    return 0;
}

PK_INLINE __u32 exit_status(__u64 task)
{
    __u64 signal = KPOINTER(task_struct, task, signal);

    if (KREAD(signal_struct, signal, flags) & SIGNAL_GROUP_EXIT)
        return KREAD(signal_struct, signal, group_exit_code);
    return KREAD(task_struct, task_leader(task), exit_code);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit)
{
    __u64 task = bpf_get_current_task();
    struct pk_member *member = member_of(task);
    const struct pk_session *session = member ? session_of(member->session, member->slot) : NULL;
    struct pk_globals *shared = globals_of();

    if (shared && shared->watching.collector == task)
        shared->watching.collector = 0;
    untracked_exit();
    if (!session)
        return 0;
    struct pk_member *leader = member_of(task_leader(task));

    note_root(member);
    /* Two threads that exit together can both see none alive, so the flag picks the reporter. */
    if (leader && KREAD(signal_struct, KPOINTER(task_struct, task, signal), live.counter) == 0 &&
        __sync_val_compare_and_swap(&leader->reported, 0, 1) == 0 &&
        session->record != PK_RECORD_VIOLATIONS)
        emit_simple(member, PK_EXIT, exit_status(task));
    if (PK_COMPAT) {
        __u32 tid = member->tid;
        const __u64 *indexed = bpf_map_lookup_elem(&threads, &tid);

        if (indexed && *indexed == task)
            bpf_map_delete_elem(&threads, &tid);
    }
    if (member_retire(member))
        emit_simple(member, PK_EMPTY, 0);
    return 0;
}

#if PK_COMPAT

/* A killed child keeps its entry until it is reaped, and its parent may never reap it. */
PK_INLINE bool has_room_over_quota(const struct pk_member *member)
{
    return !exceeds_quota_by(member, PK_RESERVED_TASKS / 2);
}

/* A tracepoint cannot refuse a fork, so it marks the child to be killed. Returns 1 if untracked. */
PK_FUNCTION int adopt_child(__u64 task)
{
    const struct pk_member *parent = current_member();
    const struct pk_member *known = member_of(task);

    if (known && !known->exited && (parent || known->tid == task_tid(task)))
        return 0;
    /* This entry is left from an earlier task at the same address, whose freeing was missed. */
    if (known)
        member_remove(task);
    if (!parent)
        return 0;
    note_root(parent);
    bool must_kill = is_over_quota(parent) || parent->flags & PK_MEMBER_KILL_PENDING;
    bool held = has_room_over_quota(parent) && member_add(parent, task) && member_number(task);
    struct pk_member *child = member_of(task);

    if (held && !must_kill)
        return 0;
    if (child)
        child->flags |= PK_MEMBER_KILL_PENDING;
    emit_simple(parent, PK_TASK_LIMIT, task_tid(task_leader(task)));
    if (!held || parent->flags & PK_MEMBER_KILL_PENDING)
        bpf_send_signal(SIGKILL);
    return !held;
}

PK_INLINE void take_child(struct task_struct *task)
{
    if (!is_untracked(task) && (adopt_child(address_of(task)) || current_is_untracked()))
        untracked_add(task);
}

/* Unlike sched_process_fork, this tracepoint also sees io_uring's threads. */
SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task, unsigned long clone_flags)
{
    take_child(task);
    join_at_fork(address_of(task), clone_flags);
    return 0;
}

/*
 * A backup for on_new_task. On a kernel that preempts tracepoints, a program is skipped while it is
 * already running on the same CPU.
 */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *task)
{
    take_child(task);
    return 0;
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(on_task_free, struct task_struct *task)
{
    member_remove(address_of(task));
    return 0;
}

#else

LSM_HOOK(task_alloc, on_task_alloc, struct task_struct *task)
{
    const struct pk_member *parent = current_member();

    if (!parent)
        return 0;
    note_root(parent);
    if (!is_over_quota(parent) && member_add(parent, address_of(task)))
        return 0;
    emit_simple(parent, PK_TASK_LIMIT, 0);
    return -EAGAIN;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task, unsigned long clone_flags)
{
    if (!member_number(address_of(task)))
        join_at_fork(address_of(task), clone_flags);
    return 0;
}

LSM_HOOK(task_free, on_task_free, struct task_struct *task)
{
    __u64 address = address_of(task);

    member_remove(address);
    bpf_map_delete_elem(&shielded, &address);
    return 0;
}

#endif
