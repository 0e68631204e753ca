/*
 * compat: marks a member's child that did not fit in the member map. A tracepoint can neither
 * refuse the fork nor signal the child, so the child is killed when its first system call returns.
 * On x86-64 that call is the fork itself. The mark is kept in task storage, because that has no
 * size limit.
 */
#pragma once

#include "lib/state.h"

#if PK_COMPAT

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} strays SEC(".maps");

/* While this is zero, system calls on the host skip the look-up. */
static __u64 untracked_count;

PK_INLINE bool is_untracked(struct task_struct *task)
{
    return untracked_count && bpf_task_storage_get(&strays, task, NULL, 0);
}

PK_INLINE bool current_is_untracked(void)
{
    return untracked_count && is_untracked(bpf_get_current_task_btf());
}

PK_INLINE void untracked_add(struct task_struct *task)
{
    struct pk_globals *shared = globals_of();

    if (bpf_task_storage_get(&strays, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&untracked_count, 1);
    else if (shared)
        __sync_fetch_and_add(&shared->tasks_lost, 1);
}

PK_INLINE void untracked_exit(void)
{
    if (untracked_count && bpf_task_storage_delete(&strays, bpf_get_current_task_btf()) == 0)
        __sync_fetch_and_add(&untracked_count, -1);
}

#else

PK_INLINE void untracked_exit(void)
{
}

#endif
