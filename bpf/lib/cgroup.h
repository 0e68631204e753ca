/* Which session an outsider belongs in, by its cgroup. */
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

/* The cgroup on the way to this one that is `depth` below picket's root, or 0. */
PK_FUNCTION __u64 cgroup_at(__u64 cgroup, __u32 depth)
{
    const struct pk_watching *watching = watching_of();

    if (!watching || watching->root_level + depth > (__u32)KREAD(cgroup, cgroup, level))
        return 0;
    __u64 root = cgroup + KOFFSET(cgroup, ancestors) + watching->root_level * sizeof(void *);

    return cgroup_id(read_word(root)) == watching->root ? read_word(root + depth * sizeof(void *))
                                                        : 0;
}

/* The depth at which the cgroup, or one above it, matches the whole pattern; or 0. */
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

/* Names a pid namespace for as long as the machine runs, which its own number does not. */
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
    __u32 depth;          /* of the match */
    __u32 excepted_depth; /* of the deepest exception */
    __u32 spared;
};

PK_FUNCTION int placement_try(struct placement *place, __u32 index)
{
    const struct pk_watching *watching = watching_of();

    if (!place || !watching || index >= watching->end)
        return 1;
    const struct pk_watch_pattern *pattern =
        &watching->patterns[pk_index(index, PK_WATCH_PATTERNS_MAX)];
    __u64 lobby = pattern->lobby;

    if (!lobby || lobby == place->excepted)
        return 0;
    __u32 depth = cgroup_match(place->cgroup, address_of(pattern->text));

    if (!depth)
        return 0;
    if (index < PK_SPARED_COUNT) {
        place->spared = cgroup_at(place->cgroup, depth) == place->cgroup;
        return place->spared != 0;
    }
    if (pattern->excepts) {
        place->excepted = lobby;
        place->excepted_depth = depth > place->excepted_depth ? depth : place->excepted_depth;
    } else if (depth > place->depth) {
        place->session = lobby;
        place->slot = pattern->slot;
        place->depth = depth;
    }
    return 0;
}

PK_STEP placement_step(__u64 index, void *context)
{
    return placement_try(context, index) != 0;
}

/* Finds the lobby of the watch that has the deepest match for `place->cgroup`. */
PK_INLINE void placement_match(struct placement *place)
{
    bpf_loop(PK_WATCH_PATTERNS_MAX, placement_step, place, 0);
    place->anchor = cgroup_id(cgroup_at(place->cgroup, place->depth));
}

/*
 * Keeps a session from ending, until session_unclaim(). The collector closes a session and then
 * reads its count of tasks; this counts first and then reads. So one of the two always gives way.
 */
PK_FUNCTION int session_claim(__u64 id, __u32 slot)
{
    struct pk_session *session = session_at(slot);

    if (!session || !id || session->id != id)
        return 0;
    bool alive = __sync_fetch_and_add(&session->tasks, 1) || session->lobby;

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

/* Gives 1 if the anchor's binding settles the matter. */
PK_FUNCTION int placement_bind(struct placement *place, __u64 anchor)
{
    const struct pk_binding *found = bpf_map_lookup_elem(&bindings, &anchor);

    if (!place || !found)
        return 0;
    struct pk_binding binding = *found;

    if (binding.spared) {
        place->spared = binding.session == place->session;
        return place->spared != 0;
    }
    if (!session_claim(binding.session, binding.slot))
        return 0;
    place->session = binding.session;
    place->slot = binding.slot;
    place->anchor = anchor;
    return 1;
}

/* Whether the task belongs in a session, which is then claimed. The caller sets `place->cgroup`. */
PK_INLINE bool placement_find(struct placement *place, __u64 task)
{
    placement_match(place);
    if (place->spared)
        return false;
    __u32 least = place->depth ?: place->excepted_depth;

    for (__u32 depth = PK_WATCH_DEPTH_MAX; depth && depth >= least; depth--) {
        __u64 step = cgroup_at(place->cgroup, depth);

        if (step && placement_bind(place, cgroup_id(step)))
            return !place->spared;
    }
    if (place->session)
        return session_claim(place->session, place->slot);
    return placement_bind(place, namespace_anchor(task)) && !place->spared;
}
