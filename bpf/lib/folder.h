/*
 * Identifies a folder in the caches, by a hash that changes whenever its path could have changed.
 * The epoch covers labels, policies and folder renames. The mount namespace's event counter covers
 * mounts. folder_life() tells a folder from a later one whose inode has the same address. compat
 * cannot observe all of these, so it caches no folders.
 */
#pragma once

#include "lib/location.h"

/* Counts how many folder inodes have been freed, by a hash of their address. */
#define FOLDER_LIFE_BITS 12
ARRAY_MAP(folder_lives, __u64, PK_COMPAT ? 1 : 1 << FOLDER_LIFE_BITS, 0);

PK_INLINE __u64 *folder_life_of(__u64 inode)
{
    __u32 index = address_index(inode, FOLDER_LIFE_BITS);

    return bpf_map_lookup_elem(&folder_lives, &index);
}

/* Identifies a folder inode for its lifetime. overlayfs reuses numbers, and has no generations. */
PK_INLINE __u64 folder_life(__u64 inode)
{
    const __u64 *life = folder_life_of(inode);

    return inode + (life ? *life * 0x9e3779b97f4a7c15ULL : 0);
}

PK_INLINE void folder_life_end(__u64 inode)
{
    __u64 *life = folder_life_of(inode);

    if (life)
        __sync_fetch_and_add(life, 1);
}

/* Returns what all folders' cache keys share for this policy and mount, or 0 if caching is off. */
PK_INLINE __u64 folder_view(const struct scratch *scratch, __u64 mount, __u32 policy)
{
    if (PK_COMPAT || !scratch->epoch)
        return 0;
    __u64 changes = mount ? mount_changes(mount) : 0;

    return mount && !changes ? 0 : pk_mix(scratch->epoch + policy, changes);
}

PK_INLINE __u64 folder_hash(__u64 view, const struct location *folder)
{
    return pk_mix(view ^ folder_life(KPOINTER(dentry, folder->dentry, d_inode)), folder->mount);
}

/* On a filesystem that revalidates dentries, such as NFS, a folder can move with no hook run. */
PK_INLINE bool may_move_unseen(__u64 dentry)
{
    return KREAD(dentry, dentry, d_flags) & DCACHE_OP_REVALIDATE;
}

PK_INLINE bool may_remember_folder(__u64 dentry)
{
    return inode_type(KPOINTER(dentry, dentry, d_inode)) == S_IFDIR && !may_move_unseen(dentry);
}
