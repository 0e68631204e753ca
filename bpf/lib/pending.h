/*
 * Tracks changes to folders that are still in progress. An LSM hook runs before a change and none
 * runs after it, but the task holds the folder's inode lock until the change is complete.
 */
#pragma once

#include "lib/kernel.h"

struct pending_change {
    __u64 folder; /* the address of its inode */
    __u64 task;
    __u64 since; /* distinguishes it from the task's next change to the same folder */
};

#define PENDING_CHANGES_MAX 256
#define LOCK_OWNER_FLAGS 7ULL

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PENDING_CHANGES_MAX);
    __uint(key_size, sizeof(struct pending_change));
    __uint(value_size, sizeof(__u32));
} pending_changes SEC(".maps");

/* Wakes the collector after a change. The globals say which policies need a scan. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} scan_bell SEC(".maps");

static __attribute__((unused)) long pending_check(void *map, const struct pending_change *change,
                                                  void *value, __u32 *count)
{
    /* On a real-time kernel, struct rw_semaphore has no `owner`. */
    if (bpf_core_field_exists(((struct rw_semaphore *)0)->owner) &&
        (KPOINTER(rw_semaphore, change->folder + KOFFSET(inode, i_rwsem), owner) &
         ~LOCK_OWNER_FLAGS) == change->task)
        *count = 1;
    else
        bpf_map_delete_elem(map, change);
    return 0;
}

/* Removes the changes that have completed. Returns whether any is left. */
__attribute__((noinline, weak)) int changes_are_pending(void)
{
    __u32 count = 0;

    bpf_for_each_map_elem(&pending_changes, pending_check, &count, 0);
    return count != 0;
}

/* Registers a change by the current task, which holds the folder's lock. Returns 0 if full. */
__attribute__((noinline, weak)) int pending_add(__u64 folder)
{
    struct pending_change change = {folder, bpf_get_current_task(), bpf_ktime_get_ns()};
    __u32 present = 1;

    if (bpf_map_update_elem(&pending_changes, &change, &present, BPF_ANY) == 0)
        return 1;
    changes_are_pending();
    return bpf_map_update_elem(&pending_changes, &change, &present, BPF_ANY) == 0;
}
