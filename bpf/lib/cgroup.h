/* Finds the session that an outsider belongs in, from its cgroup. */
#pragma once

#include "lib/task.h"
#include "logic/glob.h"

HASH_MAP(bindings, __u64, struct pk_binding, PK_BINDINGS_MAX, BPF_F_NO_PREALLOC);

PK_INLINE struct pk_watching *watching_of(void)
{
    struct pk_globals *shared = globals_of();

    return shared ? &shared->watching : NULL;
}

PK_INLINE __u64 task_cgroup(__u64 task)
{
    return KPOINTER(css_set, KPOINTER(task_struct, task, cgroups), dfl_cgrp);
}

PK_INLINE __u64 cgroup_id(__u64 cgroup)
{
    return KREAD(kernfs_node, KPOINTER(cgroup, cgroup, kn), id);
}

PK_INLINE __u64 cgroup_name(__u64 cgroup)
{
    return KPOINTER(kernfs_node, KPOINTER(cgroup, cgroup, kn), name);
}

/* Returns the cgroup's ancestor (or itself) `depth` levels below picket's root cgroup, or 0. */
PK_FUNCTION __u64 cgroup_at(__u64 cgroup, __u32 depth)
{
    const struct pk_watching *watching = watching_of();

    if (!watching || watching->root_level + depth > (__u32)KREAD(cgroup, cgroup, level))
        return 0;
    __u64 root = cgroup + KOFFSET(cgroup, ancestors) + watching->root_level * sizeof(void *);

    return cgroup_id(read_word(root)) == watching->root ? read_word(root + depth * sizeof(void *))
                                                        : 0;
}

/* Returns the depth at which the cgroup or one of its ancestors matches the whole pattern, or 0. */
PK_FUNCTION __u32 cgroup_match(__u64 cgroup, __u64 pattern)
{
    for (__u32 depth = 1; depth <= PK_WATCH_DEPTH_MAX; depth++) {
        __u64 step = cgroup_at(cgroup, depth);

        if (!step || !(pattern = pk_glob(pattern + 1, cgroup_name(step))))
            break;
        if (!pk_byte_at(pattern))
            return depth;
    }
    return 0;
}

/* Identifies the task's pid namespace until the next boot. Its inode number could be reused. */
PK_FUNCTION __u64 namespace_anchor(__u64 task)
{
    __u64 pid = KPOINTER(task_struct, task, thread_pid);
    __u64 level = KREAD(pid, pid, level);
    __u64 namespace = KPOINTER(pid, pid + level * bpf_core_type_size(struct upid), numbers[0].ns);
    __u64 first = KPOINTER(pid_namespace, namespace, child_reaper);

    return PK_ANCHOR_NAMESPACE | KREAD(task_struct, first, start_boottime);
}

struct placement {
    __u64 cgroup;
    __u64 session; /* 0 for none */
    __u64 anchor;
    __u64 excepted; /* the last watch that had a matching exception */
    __u32 slot;
    __u32 depth;          /* depth of the best match */
    __u32 excepted_depth; /* depth of the deepest matching exception */
    __u32 spared;
};

PK_FUNCTION int placement_try(struct placement *placement, __u32 index)
{
    const struct pk_watching *watching = watching_of();

    if (!placement || !watching || index >= watching->end)
        return 1;
    const struct pk_watch_pattern *pattern =
        &watching->patterns[pk_index(index, PK_WATCH_PATTERNS_MAX)];
    __u64 holding = pattern->holding;

    if (!holding || holding == placement->excepted)
        return 0;
    __u32 depth = cgroup_match(placement->cgroup, address_of(pattern->text));

    if (!depth)
        return 0;
    if (index < PK_SPARED_COUNT) {
        placement->spared = cgroup_at(placement->cgroup, depth) == placement->cgroup;
        return placement->spared != 0;
    }
    if (pattern->excepts) {
        placement->excepted = holding;
        placement->excepted_depth =
            depth > placement->excepted_depth ? depth : placement->excepted_depth;
    } else if (depth > placement->depth) {
        placement->session = holding;
        placement->slot = pattern->slot;
        placement->depth = depth;
    }
    return 0;
}

PK_STEP placement_step(__u64 index, void *context)
{
    return placement_try(context, index) != 0;
}

/* Finds the holding session of the watch that matches placement->cgroup at the greatest depth. */
PK_INLINE void placement_match(struct placement *placement)
{
    bpf_loop(PK_WATCH_PATTERNS_MAX, placement_step, placement, 0);
    placement->anchor = cgroup_id(cgroup_at(placement->cgroup, placement->depth));
}

/*
 * Keeps a session from ending until session_unclaim(). The collector sets `closed` and then reads
 * `tasks`, while this increments `tasks` and then reads `closed`. So at least one of the two sees
 * the other and backs off.
 */
PK_FUNCTION int session_claim(__u64 id, __u32 slot)
{
    struct pk_session *session = session_at(slot);

    if (!session || !id || session->id != id)
        return 0;
    bool alive = __sync_fetch_and_add(&session->tasks, 1) || session->holding;

    if (alive && !*(volatile __u32 *)&session->closed)
        return 1;
    __sync_fetch_and_add(&session->tasks, -1);
    return 0;
}

PK_INLINE void session_unclaim(__u32 slot)
{
    struct pk_session *session = session_at(slot);

    if (session)
        __sync_fetch_and_add(&session->tasks, -1);
}

/* Returns 1 if the anchor has a binding that decides the task's session, or exempts the task. */
PK_FUNCTION int placement_bind(struct placement *placement, __u64 anchor)
{
    const struct pk_binding *found = bpf_map_lookup_elem(&bindings, &anchor);

    if (!placement || !found)
        return 0;
    struct pk_binding binding = *found;

    if (binding.spared) {
        placement->spared = binding.session == placement->session;
        return placement->spared != 0;
    }
    if (!session_claim(binding.session, binding.slot))
        return 0;
    placement->session = binding.session;
    placement->slot = binding.slot;
    placement->anchor = anchor;
    return 1;
}

/* Claims the session that a task in placement->cgroup belongs in. Returns false if it has none. */
PK_INLINE bool placement_find(struct placement *placement, __u64 task)
{
    placement_match(placement);
    if (placement->spared)
        return false;
    __u32 least = placement->depth ?: placement->excepted_depth;

    for (__u32 depth = PK_WATCH_DEPTH_MAX; depth && depth >= least; depth--) {
        __u64 step = cgroup_at(placement->cgroup, depth);

        if (step && placement_bind(placement, cgroup_id(step)))
            return !placement->spared;
    }
    if (placement->session)
        return session_claim(placement->session, placement->slot);
    return placement_bind(placement, namespace_anchor(task)) && !placement->spared;
}
