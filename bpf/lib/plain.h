/*
 * Most folders are plain: no pattern leads through them, so only the node of a leading `**` is
 * left there. A walk that climbs to a folder known to be plain need go no higher.
 *
 * The memo knows one by a hash of all that this depends on. The epoch covers labels, policies and
 * the renames of folders, a namespace counts the changes to its own mounts, and folder_life() tells
 * a folder from the next at its address. compat sees too little to remember any.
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

/* What a walk from this mount shares with others that may use its findings, or 0 for none. */
PK_INLINE __u64 plain_view(const struct work *work, __u64 mount)
{
    if (PK_COMPAT || !work->epoch)
        return 0;
    __u64 changes = mount ? mount_changes(mount) : 0;

    return mount && !changes ? 0 : pk_mix(work->epoch + work->match.image, changes);
}

PK_INLINE __u64 plain_hash(__u64 view, const struct place *folder)
{
    return pk_mix(view ^ folder_life(KPOINTER(dentry, folder->dentry, d_inode)), folder->mount);
}

PK_INLINE bool has_plain_nodes(const struct pk_match *match)
{
    return !match->nodes.overflowed &&
           (!match->nodes.count ||
            (match->nodes.count == 1 && match->nodes.keys[0] == pk_anywhere_key()));
}

/* With plain nodes in the matcher, for the place w->walk.done. */
PK_FUNCTION int plain_remember(const struct work *work)
{
    if (!work)
        return 0;
    const struct place *folder = &work->walk.done;

    /* A filesystem that asks again for each name, such as NFS, moves folders with no hook. */
    if (inode_type(KPOINTER(dentry, folder->dentry, d_inode)) != S_IFDIR ||
        KREAD(dentry, folder->dentry, d_flags) & DCACHE_OP_REVALIDATE)
        return 0;
    const struct pk_entry *anywhere = pk_find(work->match.image, pk_anywhere_key());

    /* Nothing is plain to a policy that names everything, or to one that is gone. */
    if (anywhere ? !anywhere->node.guards && !(anywhere->node.flags & PK_NODE_EXCEPTS)
                 : pk_header_of(work->match.image) != NULL)
        memo_put(plain_hash(work->walk.view, folder));
    return 0;
}
