/*
 * Knowing a folder again, by a hash that changes with anything that could give it another path. The
 * epoch covers labels, policies and the renames of folders, a namespace counts the changes to its
 * own mounts, and folder_life() tells a folder from the next at its address. compat sees too little
 * of all this, and remembers none.
 */
#pragma once

#include "lib/place.h"

/* How many folders' inodes have been freed, by a hash of their address. */
#define FOLDER_LIFE_BITS 12
ARRAY_MAP(folder_lives, __u64, PK_COMPAT ? 1 : 1 << FOLDER_LIFE_BITS, 0);

PK_INLINE __u64 *folder_life_of(__u64 inode)
{
    __u32 index = address_index(inode, FOLDER_LIFE_BITS);

    return bpf_map_lookup_elem(&folder_lives, &index);
}

/* Numbers will not do: overlayfs reuses them, and has no generations. */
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

/* What a climb from this mount shares with others that may use its findings, or 0 for none. */
PK_INLINE __u64 folder_view(const struct work *work, __u64 mount, __u32 policy)
{
    if (PK_COMPAT || !work->epoch)
        return 0;
    __u64 changes = mount ? mount_changes(mount) : 0;

    return mount && !changes ? 0 : pk_mix(work->epoch + policy, changes);
}

PK_INLINE __u64 folder_hash(__u64 view, const struct place *folder)
{
    return pk_mix(view ^ folder_life(KPOINTER(dentry, folder->dentry, d_inode)), folder->mount);
}

/* A filesystem that asks again for each name, such as NFS, moves folders with no hook. */
PK_INLINE bool may_move_unseen(__u64 dentry)
{
    return KREAD(dentry, dentry, d_flags) & DCACHE_OP_REVALIDATE;
}

PK_INLINE bool may_remember_folder(__u64 dentry)
{
    return inode_type(KPOINTER(dentry, dentry, d_inode)) == S_IFDIR && !may_move_unseen(dentry);
}
