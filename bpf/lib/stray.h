/*
 * compat: a member's child that found no room among the members. A tracepoint can neither refuse
 * the fork nor signal the child, so the child kills itself as its first call returns. On x86-64
 * that call is the fork. Task storage has no limit, which is what is needed here.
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

/* So that all other calls on the machine need no look-up. */
static __u64 stray_count;

PK_INLINE bool is_stray(struct task_struct *task)
{
    return stray_count && bpf_task_storage_get(&strays, task, NULL, 0);
}

PK_INLINE bool current_is_stray(void)
{
    return stray_count && is_stray(bpf_get_current_task_btf());
}

PK_INLINE void stray_add(struct task_struct *task)
{
    struct pk_globals *shared = globals_of();

    if (bpf_task_storage_get(&strays, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&stray_count, 1);
    else if (shared)
        __sync_fetch_and_add(&shared->tasks_lost, 1);
}

PK_INLINE void stray_exit(void)
{
    if (stray_count && bpf_task_storage_delete(&strays, bpf_get_current_task_btf()) == 0)
        __sync_fetch_and_add(&stray_count, -1);
}

#else

PK_INLINE void stray_exit(void)
{
}

#endif
