/* Outsiders that come into a watched cgroup. */
#pragma once

#include "hooks/membership.h"
#include "lib/runtime.h"

#define CLONE_INTO_CGROUP 0x200000000ULL

/* The first process of the machine or of the collector's namespace, picket, and the kernel's own.
 */
PK_FUNCTION int is_untouchable(__u64 task)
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

/* It is a tool until the collector has described it. */
PK_INLINE bool newcomer_add(__u64 task, __u32 slot, __u64 anchor)
{
    return member_create(task, slot, PK_ROLE_TOOL, PK_MEMBER_RAN, anchor) && member_number(task);
}

enum arrival {
    ARRIVAL_UNWATCHED,
    ARRIVAL_JOINED,
    ARRIVAL_NO_ROOM,
};

/* Puts an outsider where its cgroup says. */
PK_FUNCTION int arrive(__u64 task)
{
    const struct pk_watching *watching = watching_of();
    struct placement place = {.cgroup = task_cgroup(task)};

    if (!watching || is_untouchable(task) || !placement_find(&place, task))
        return ARRIVAL_UNWATCHED;
    const struct pk_session *session = session_at(place.slot);
    int result = ARRIVAL_UNWATCHED;

    if (session && (session->lobby != PK_LOBBY_IGNORE || watching->collector))
        result = newcomer_add(task, place.slot, place.anchor) ? ARRIVAL_JOINED : ARRIVAL_NO_ROOM;
    session_unclaim(place.slot);
    if (result == ARRIVAL_NO_ROOM)
        count_missed();
    return result;
}

/* A shell with job control would report the stop, and these four would stop themselves too. */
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
 * If the task is in a lobby, calls the collector. With a `why`, it is the current task and is
 * stopped, so that its root and home are guarded before it goes on. Should anyone wake it, it has
 * the lobby's policy. Gives whether it was stopped.
 */
PK_FUNCTION int lobby_receive(__u64 task, __u32 why, int is_new)
{
    struct pk_watching *watching = watching_of();
    struct pk_member *member = member_of(task);
    const struct pk_session *session = member ? session_at(member->slot) : NULL;

    if (!watching || !session || !session->lobby || member->halt)
        return 0;
    bool waits = session->lobby == PK_LOBBY_WAIT;

    if (why && member->pid && (waits || (watching->collector && !parent_minds_stop(task))) &&
        bpf_send_signal(SIGSTOP) == 0) {
        if (is_new)
            member->flags &= ~PK_MEMBER_RAN;
        member->halt = why;
    }
    __sync_fetch_and_add(&watching->arrivals, 1);
    if (watching->collector)
        send_plain(member, PK_EMPTY, 0);
    return member->halt != PK_HALT_NONE;
}

PK_INLINE bool has_watches(void)
{
    const struct pk_watching *watching = watching_of();

    return watching && watching->end;
}

/* For the current task, before its exec is judged. Gives 1 if it was stopped. */
PK_FUNCTION int arrive_at_exec(__u64 task)
{
    if (!has_watches())
        return 0;
    bool is_new = !member_of(task);

    if (is_new && !is_setting_up(task) && arrive(task) == ARRIVAL_NO_ROOM)
        bpf_send_signal(SIGKILL);
    struct pk_member *member = member_of(task);
    const struct pk_session *session = member ? session_at(member->slot) : NULL;

    if (!session || !session->lobby)
        return 0;
    if (is_new) {
        member->subject.role = PK_ROLE_AGENT;
        member->flags |= PK_MEMBER_LAUNCHING;
    }
    return lobby_receive(task, PK_HALT_EXEC, is_new);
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

    if (!member_of(task) && !is_untouchable(task) &&
        !(member_add(leader, task) && member_number(task)))
        count_missed();
    return 0;
}

/* The kernel holds a lock here that keeps the process's threads from starting and from exiting. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_migration, struct cgroup *cgroup, const char *path, struct task_struct *moved)
{
    __u64 task = address_of(moved);
    __u64 head = KPOINTER(task_struct, task, signal) + KOFFSET(signal_struct, thread_head);
    struct threads threads = {.head = head, .at = head, .leader = task};
    bool is_self = task_leader(task) == task_leader(bpf_get_current_task());

    if (!has_watches() || member_of(task) || runtime_of(task) != RUNTIME_NONE)
        return 0;
    int result = arrive(task);

    if (result == ARRIVAL_NO_ROOM && is_self)
        bpf_send_signal(SIGKILL);
    if (result != ARRIVAL_JOINED)
        return 0;
    bpf_loop(PK_DEPTH_MAX, thread_follow, &threads, 0);
    lobby_receive(task, is_self ? PK_HALT_MOVE : PK_HALT_NONE, true);
    return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_cgroup_removal, struct cgroup *cgroup)
{
    __u64 anchor = cgroup_id(address_of(cgroup));

    /* The hierarchies of version 1 number their cgroups apart. */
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

/* Whether the nearest member, from the task's own process upwards, is of the session in `slot`. */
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

PK_FUNCTION int arrive_at_fork(__u64 child, __u64 clone_flags)
{
    const struct pk_watching *watching = watching_of();
    __u64 task = bpf_get_current_task();
    const struct pk_member *parent = member_of(task);

    if (parent) {
        /* It joined in the middle of this fork. On compat, adopt_child() has seen to that. */
        if (!PK_COMPAT && !(member_add(parent, child) && member_number(child)))
            count_missed();
        return 0;
    }
    if (!watching || (!watching->gathering && !(clone_flags & CLONE_INTO_CGROUP)) ||
        member_of(child))
        return 0;
    if (is_gathered(watching, task)) {
        if (!newcomer_add(child, watching->gather_slot, 0))
            count_missed();
    } else if (watching->end && runtime_of(task) == RUNTIME_NONE &&
               arrive(child) == ARRIVAL_JOINED) {
        lobby_receive(child, PK_HALT_NONE, true);
    }
    return 0;
}
