/*
 * Matches a file's path against a policy. Patterns are matched from the root down, but dentries
 * only point up. So a walk climbs to the root, remembers the topmost CHAIN_MAX locations, matches
 * those on the way down, and climbs again if there are more.
 */
#pragma once

#include "lib/folder.h"
#include "lib/step.h"

/*
 * No pattern leads through most folders, so only the node of a leading `**` matches there. Such
 * folders go in the negative cache, and a walk that climbs to one can stop there.
 */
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

    /* Cache nothing if the policy is unloaded, or has a bare `**` as a pattern or exception. */
    if (anywhere ? !anywhere->node.guards && !(anywhere->node.flags & PK_NODE_EXCEPTS)
                 : pk_header_of(scratch->match.policy) != NULL)
        cache_put(folder_hash(scratch->walk.view, &scratch->walk.done));
    return 0;
}

/* Whether the leaf needs no walk: its folder is cached, and it has no label or matching name. */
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

/* Set in a chain entry's dentry if it is a root, which can have a label but has no name. */
#define NAMELESS 1ULL

PK_STEP walk_climb(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct walk *walk = &scratch->walk;

    if (walk->at.dentry == walk->done.dentry && walk->at.mount == walk->done.mount) {
        walk->reached = 1;
        return 1;
    }
    if (!PK_COMPAT && turn && walk->view && !walk->done.dentry &&
        cache_has(folder_hash(walk->view, &walk->at))) {
        walk->done = walk->at;
        walk->reached = walk->from_cache = 1;
        return 1;
    }
    struct location *entry = &scratch->chain[pk_index(turn, CHAIN_MAX)];

    *entry = walk->at;
    walk->climbed++;
    int climb = location_climb(&walk->at);

    if (climb != CLIMB_NAME)
        entry->dentry |= NAMELESS;
    if (climb != CLIMB_TOP)
        return 0;
    /* If a later climb misses the part already matched, a rename has raced with the walk. */
    walk->reached = !walk->done.dentry;
    return 1;
}

PK_FUNCTION int walk_refill(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;

    walk->at = walk->leaf;
    walk->climbed = 0;
    walk->reached = 0;
    scratch_loop(scratch, PK_DEPTH_MAX, walk_climb);
    walk->pending = walk->climbed < CHAIN_MAX ? walk->climbed : CHAIN_MAX;
    return walk->reached && walk->pending;
}

/* Treats the root of every procfs as /proc and of every sysfs as /sys, wherever it is mounted. */
PK_INLINE bool name_kernel_root(struct pk_name *name, __u64 dentry)
{
    __u64 sb = KPOINTER(dentry, dentry, d_sb);
    __u64 magic = KREAD(super_block, sb, s_magic);

    if ((magic != PROC_SUPER_MAGIC && magic != SYSFS_MAGIC) ||
        dentry != KPOINTER(super_block, sb, s_root))
        return false;
    if (magic == PROC_SUPER_MAGIC)
        __builtin_memcpy(name->bytes, "proc", 4);
    else
        __builtin_memcpy(name->bytes, "sys", 4);
    name->size = magic == PROC_SUPER_MAGIC ? 4 : 3;
    return true;
}

PK_STEP walk_descend(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct walk *walk = &scratch->walk;
    struct pk_match *match = &scratch->match;

    if (!walk->pending && !walk_refill(scratch))
        return 1;
    walk->pending--;
    walk->done = scratch->chain[pk_index(--walk->climbed, CHAIN_MAX)];
    bool nameless = walk->done.dentry & NAMELESS;
    __u64 dentry = walk->done.dentry &= ~NAMELESS;

    if (!nameless) {
        name_of_dentry(&match->name, dentry);
        pk_match_step(match);
        steps_descend(scratch);
    } else if (KREAD(dentry, dentry, d_flags) & DCACHE_DISCONNECTED) {
        return 1;
    } else if (name_kernel_root(&match->name, dentry)) {
        pk_match_add(match, pk_root_key(PK_ROOT_PATH));
        pk_match_step(match);
    }
    /*
     * Read the label after the name. A rename labels a folder before it changes the name, so a walk
     * that races with it sees at least one of the two.
     */
    __u64 inode = KPOINTER(dentry, dentry, d_inode);

    label_apply(scratch, inode, true);
    steps_enter_folder(scratch, inode);
    if (!PK_COMPAT && walk->view && walk->climbed && matches_no_prefix(scratch))
        negative_cache_add(scratch);
    walk->finished = !walk->climbed;
    return walk->finished != 0;
}

/* If the negative cache makes a walk unnecessary, sets the matcher's nodes and returns 1. */
PK_FUNCTION int walk_start(struct scratch *scratch, __u64 dentry, __u64 mount)
{
    if (!scratch)
        return 0;
    __u64 view = folder_view(scratch, mount, scratch->match.policy);

    scratch->walk = (struct walk){.leaf = {dentry, mount}, .view = view};
    steps_start(&scratch->linked);
    if (!view || !negative_cache_hit(scratch))
        return 0;
    pk_set_only(&scratch->match.nodes, pk_anywhere_key());
    return 1;
}

/*
 * Sets the matcher's nodes for a dentry. With a mount it matches the visible path, and without one
 * the path within the filesystem. Returns false if the nodes are known to have no guard and no
 * exception.
 */
PK_INLINE bool walk_to(struct scratch *scratch, __u64 dentry, __u64 mount)
{
    if (walk_start(scratch, dentry, mount))
        return false;
    bool climbed = walk_refill(scratch);

    if (scratch->walk.from_cache)
        pk_set_only(&scratch->match.nodes, pk_anywhere_key());
    else
        pk_match_start(&scratch->match, mount ? pk_root_key(PK_ROOT_PATH) : pk_anywhere_key());
    if (climbed)
        scratch_loop(scratch, PK_DEPTH_MAX, walk_descend);
    scratch->match.nodes.overflowed |= !scratch->walk.finished;
    return !scratch->walk.from_cache || !matches_no_prefix(scratch);
}

/* Whether a mount shows only part of its filesystem, and so hides the folders above. */
PK_INLINE bool is_partial_mount(__u64 mount)
{
    return KPOINTER(mount, mount, mnt.mnt_root) !=
           KPOINTER(super_block, KPOINTER(mount, mount, mnt.mnt_sb), s_root);
}

/*
 * Adds to the matcher every guard of a location: those of its visible path, those of its path
 * within its filesystem, and those in the label of `inode`. The matcher is left with the nodes of
 * both paths.
 */
PK_FUNCTION int walk_location(struct scratch *scratch, const struct location *location, __u64 inode)
{
    if (!scratch || !location)
        return 0;
    struct pk_match *match = &scratch->match;

    pk_set_clear(&scratch->linked.found);
    bool matched = walk_to(scratch, location->dentry, location->mount);

    if (matched)
        steps_collect(scratch);
    /* A process can put a mount at an excepted path, so check the path in the filesystem too. */
    if (location->mount && (is_partial_mount(location->mount) ||
                            (matched && pk_match_flags(match) & PK_NODE_EXCEPTS))) {
        scratch->visible_nodes = match->nodes;
        if (walk_to(scratch, location->dentry, 0))
            steps_collect(scratch);
        for (__u32 i = 0; i < PK_SET_MAX && i < scratch->visible_nodes.count; i++)
            pk_set_add(&match->nodes, scratch->visible_nodes.keys[i]);
    }
    if (!scratch->names_only)
        label_apply(scratch, inode, false);
    return 0;
}

/* Appends byte `at` of scratch->name to the current component. Returns false at its end. */
PK_INLINE bool pathname_take_byte(struct scratch *scratch, __u64 at)
{
    struct pk_name *name = &scratch->match.name;
    char byte = scratch->name[pk_index(at, PK_PATH_MAX)];

    if (at >= scratch->name_size || byte == '/')
        return false;
    name->bytes[pk_index(name->size, PK_NAME_MAX + 1)] = byte;
    name->size += name->size < PK_NAME_MAX;
    return true;
}

PK_STEP walk_pathname_byte(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct pk_name *name = &scratch->match.name;

    if (pathname_take_byte(scratch, turn))
        return 0;
    if (name->size == 2 && name->bytes[0] == '.' && name->bytes[1] == '.') {
        pk_match_start(&scratch->match, pk_anywhere_key());
        steps_start(&scratch->linked);
    } else if (name->size > 1 || (name->size == 1 && name->bytes[0] != '.')) {
        pk_match_step(&scratch->match);
        steps_descend(scratch);
    }
    name->size = 0;
    return 0;
}

/*
 * Sets the matcher's nodes for the unresolved path in scratch->name. A relative path starts from
 * `folder`. Symlinks are not followed, so use this only where no dentry is available.
 */
PK_FUNCTION int walk_pathname(struct scratch *scratch, const struct location *folder)
{
    if (!scratch || !folder)
        return 0;
    steps_start(&scratch->linked);
    if (scratch->name[0] == '/')
        pk_match_start(&scratch->match, pk_root_key(PK_ROOT_PATH));
    else
        walk_to(scratch, folder->dentry, folder->mount);
    scratch->match.name.size = 0;
    scratch_loop(scratch, scratch->name_size + 1, walk_pathname_byte);
    if (scratch->linked.active)
        steps_collect(scratch);
    return 0;
}

/* Reads a C string from kernel memory, or from the current process, into scratch->name. */
PK_INLINE void name_read(struct scratch *scratch, __u64 address, bool from_user)
{
    long size = from_user ? bpf_probe_read_user_str(scratch->name, PK_PATH_MAX, (void *)address)
                          : bpf_probe_read_kernel_str(scratch->name, PK_PATH_MAX, (void *)address);

    scratch->name_size = size > 0 ? size - 1 : 0;
}
