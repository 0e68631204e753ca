/*
 * Most folders are plain: no pattern leads through them, so only the node of a leading `**` is
 * left there. The memo keeps them, and a walk that climbs to one need go no higher.
 */
#pragma once

#include "lib/folder.h"
#include "lib/step.h"

PK_INLINE bool has_plain_nodes(const struct work *work)
{
    const struct pk_match *match = &work->match;

    return !work->linked.active && !match->nodes.overflowed &&
           (!match->nodes.count ||
            (match->nodes.count == 1 && match->nodes.keys[0] == pk_anywhere_key()));
}

/* With plain nodes in the matcher, for the place w->walk.done. */
PK_FUNCTION int plain_remember(const struct work *work)
{
    if (!work || !may_remember_folder(work->walk.done.dentry))
        return 0;
    const struct pk_entry *anywhere = pk_find(work->match.image, pk_anywhere_key());

    /* Nothing is plain to a policy that names everything, or to one that is gone. */
    if (anywhere ? !anywhere->node.guards && !(anywhere->node.flags & PK_NODE_EXCEPTS)
                 : pk_header_of(work->match.image) != NULL)
        memo_put(folder_hash(work->walk.view, &work->walk.done));
    return 0;
}

/* Whether the place is an entry of a plain folder, and itself plain. This spares the whole walk. */
PK_INLINE bool is_plain_entry(struct work *work)
{
    struct pk_match *match = &work->match;
    struct place folder = work->walk.leaf;
    __u64 dentry = folder.dentry;

    if (place_climb(&folder) != CLIMB_NAME || !memo_has(folder_hash(work->walk.view, &folder)))
        return false;
    name_of_dentry(&match->name, dentry);
    /* After the name, as in a walk. */
    return !may_be_labelled(KREAD(inode, KPOINTER(dentry, dentry, d_inode), i_ino)) &&
           pk_match_passes_by(match, pk_anywhere_key());
}
