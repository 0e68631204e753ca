/*
 * A negative cache of folders. No pattern leads through most folders, so the only node that matches
 * there is that of a leading `**`. Such folders are cached, and a walk that climbs to one can stop
 * there.
 */
#pragma once

#include "lib/folder.h"
#include "lib/step.h"

PK_INLINE bool matches_no_prefix(const struct scratch *scratch)
{
    const struct pk_match *match = &scratch->match;

    return !scratch->linked.active && !match->nodes.overflowed &&
           (!match->nodes.count ||
            (match->nodes.count == 1 && match->nodes.keys[0] == pk_anywhere_key()));
}

/* Caches the folder scratch->walk.done. Call only if matches_no_prefix() is true. */
PK_FUNCTION int negative_cache_add(const struct scratch *scratch)
{
    if (!scratch || !may_remember_folder(scratch->walk.done.dentry))
        return 0;
    const struct pk_entry *anywhere = pk_find(scratch->match.policy, pk_anywhere_key());

    /*
     * Cache nothing if the policy has a bare `**` as a pattern or an exception, or has been
     * unloaded.
     */
    if (anywhere ? !anywhere->node.guards && !(anywhere->node.flags & PK_NODE_EXCEPTS)
                 : pk_header_of(scratch->match.policy) != NULL)
        cache_put(folder_hash(scratch->walk.view, &scratch->walk.done));
    return 0;
}

/*
 * Whether the walk's leaf is in a cached folder, has no label, and matches no pattern by its own
 * name. If so, no walk is needed.
 */
PK_INLINE bool negative_cache_hit(struct scratch *scratch)
{
    struct pk_match *match = &scratch->match;
    struct location folder = scratch->walk.leaf;
    __u64 dentry = folder.dentry;

    if (location_climb(&folder) != CLIMB_NAME ||
        !cache_has(folder_hash(scratch->walk.view, &folder)))
        return false;
    name_of_dentry(&match->name, dentry);
    /* Test the label after reading the name, for the reason given in walk_descend(). */
    return !may_be_labelled(KREAD(inode, KPOINTER(dentry, dentry, d_inode), i_ino)) &&
           pk_match_passes_by(match, pk_anywhere_key());
}
