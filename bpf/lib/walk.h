/*
 * Matching a file. Patterns run downwards and dentries only lead up, so a walk climbs to the top,
 * keeping the last CHAIN_MAX places, matches those on the way down, and climbs again for the rest.
 */
#pragma once

#include "lib/plain.h"

/* In a chain entry's dentry: a root, which has a label but no name. */
#define NAMELESS 1ULL

PK_STEP walk_climb(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct walk *walk = &work->walk;

    if (walk->at.dentry == walk->done.dentry && walk->at.mount == walk->done.mount) {
        walk->reached = 1;
        return 1;
    }
    if (!PK_COMPAT && turn && walk->view && !walk->done.dentry &&
        memo_has(folder_hash(walk->view, &walk->at))) {
        walk->done = walk->at;
        walk->reached = walk->from_plain = 1;
        return 1;
    }
    struct place *entry = &work->chain[pk_index(turn, CHAIN_MAX)];

    *entry = walk->at;
    walk->climbed++;
    int climb = place_climb(&walk->at);

    if (climb != CLIMB_NAME)
        entry->dentry |= NAMELESS;
    if (climb != CLIMB_TOP)
        return 0;
    /* A later climb that misses the part already matched has met a rename. */
    walk->reached = !walk->done.dentry;
    return 1;
}

PK_FUNCTION int walk_refill(struct work *work)
{
    if (!work)
        return 0;
    struct walk *walk = &work->walk;

    walk->at = walk->leaf;
    walk->climbed = 0;
    walk->reached = 0;
    work_loop(work, PK_DEPTH_MAX, walk_climb);
    walk->pending = walk->climbed < CHAIN_MAX ? walk->climbed : CHAIN_MAX;
    return walk->reached && walk->pending;
}

/* Every procfs is /proc and every sysfs is /sys, wherever it is mounted. */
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
    struct work *work = work_of(context);
    struct walk *walk = &work->walk;
    struct pk_match *match = &work->match;

    (void)turn;
    if (!walk->pending && !walk_refill(work))
        return 1;
    walk->pending--;
    walk->done = work->chain[pk_index(--walk->climbed, CHAIN_MAX)];
    bool nameless = walk->done.dentry & NAMELESS;
    __u64 dentry = walk->done.dentry &= ~NAMELESS;

    if (!nameless) {
        name_of_dentry(&match->name, dentry);
        pk_match_step(match);
        steps_descend(work);
    } else if (KREAD(dentry, dentry, d_flags) & DCACHE_DISCONNECTED) {
        return 1;
    } else if (name_kernel_root(&match->name, dentry)) {
        pk_match_add(match, pk_root_key(PK_ROOT_PATH));
        pk_match_step(match);
    }
    /* After the name: a rename labels a folder before it takes the old name away. */
    __u64 inode = KPOINTER(dentry, dentry, d_inode);

    label_apply(work, inode, true);
    steps_enter_folder(work, inode);
    if (!PK_COMPAT && walk->view && walk->climbed && has_plain_nodes(work))
        plain_remember(work);
    walk->finished = !walk->climbed;
    return walk->finished != 0;
}

/* Gives 1 if no walk is needed, and has then set the matcher's nodes. */
PK_FUNCTION int walk_start(struct work *work, __u64 dentry, __u64 mount)
{
    if (!work)
        return 0;
    __u64 view = folder_view(work, mount, work->match.image);

    work->walk = (struct walk){.leaf = {dentry, mount}, .view = view};
    steps_start(&work->linked);
    if (!view || !is_plain_entry(work))
        return 0;
    pk_set_only(&work->match.nodes, pk_anywhere_key());
    return 1;
}

/*
 * Sets the matcher's nodes for a place: by its visible path if it has a mount. Gives 0 if they are
 * known to hold no guard and no exception.
 */
PK_INLINE bool walk_to(struct work *work, __u64 dentry, __u64 mount)
{
    if (walk_start(work, dentry, mount))
        return false;
    bool climbed = walk_refill(work);

    if (work->walk.from_plain)
        pk_set_only(&work->match.nodes, pk_anywhere_key());
    else
        pk_match_start(&work->match, mount ? pk_root_key(PK_ROOT_PATH) : pk_anywhere_key());
    if (climbed)
        work_loop(work, PK_DEPTH_MAX, walk_descend);
    work->match.nodes.overflowed |= !work->walk.finished;
    return !work->walk.from_plain || !has_plain_nodes(work);
}

/* Whether a mount shows only part of its filesystem, and so hides the folders above. */
PK_INLINE bool is_partial_mount(__u64 mount)
{
    return KPOINTER(mount, mount, mnt.mnt_root) !=
           KPOINTER(super_block, KPOINTER(mount, mount, mnt.mnt_sb), s_root);
}

/*
 * Adds to the matcher's guards all that guards a place: by its visible path, by its path within
 * its filesystem, and by the label of `inode`. It leaves the nodes of both paths.
 */
PK_FUNCTION int walk_place(struct work *work, const struct place *place, __u64 inode)
{
    if (!work || !place)
        return 0;
    struct pk_match *match = &work->match;

    pk_set_clear(&work->linked.found);
    bool matched = walk_to(work, place->dentry, place->mount);

    if (matched)
        steps_collect(work);
    /* A process can choose where a mount shows, so an exception met that way proves nothing. */
    if (place->mount &&
        (is_partial_mount(place->mount) || (matched && pk_match_flags(match) & PK_NODE_EXCEPTS))) {
        work->visible_nodes = match->nodes;
        if (walk_to(work, place->dentry, 0))
            steps_collect(work);
        for (__u32 i = 0; i < PK_SET_MAX && i < work->visible_nodes.count; i++)
            pk_set_add(&match->nodes, work->visible_nodes.keys[i]);
    }
    if (!work->names_only)
        label_apply(work, inode, false);
    return 0;
}

/* Adds a byte of the spelled path to the name being read. Returns false where that name ends. */
PK_INLINE bool spelling_take_byte(struct work *work, __u64 at)
{
    struct pk_name *name = &work->match.name;
    char byte = work->name[pk_index(at, PK_PATH_MAX)];

    if (at >= work->name_size || byte == '/')
        return false;
    name->bytes[pk_index(name->size, PK_NAME_MAX + 1)] = byte;
    name->size += name->size < PK_NAME_MAX;
    return true;
}

PK_STEP walk_spelling(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    struct pk_name *name = &work->match.name;

    if (spelling_take_byte(work, turn))
        return 0;
    if (name->size == 2 && name->bytes[0] == '.' && name->bytes[1] == '.') {
        pk_match_start(&work->match, pk_anywhere_key());
        steps_start(&work->linked);
    } else if (name->size > 1 || (name->size == 1 && name->bytes[0] != '.')) {
        pk_match_step(&work->match);
        steps_descend(work);
    }
    name->size = 0;
    return 0;
}

/*
 * Sets the matcher's nodes for the path in w->name, which if it is relative starts from `folder`.
 * It follows no links, so it is only for where the kernel offers nothing better.
 */
PK_FUNCTION int walk_spelled(struct work *work, const struct place *folder)
{
    if (!work || !folder)
        return 0;
    steps_start(&work->linked);
    if (work->name[0] == '/')
        pk_match_start(&work->match, pk_root_key(PK_ROOT_PATH));
    else
        walk_to(work, folder->dentry, folder->mount);
    work->match.name.size = 0;
    work_loop(work, work->name_size + 1, walk_spelling);
    if (work->linked.active)
        steps_collect(work);
    return 0;
}

/* Reads a C string, of the kernel's or the current process's, into w->name. */
PK_INLINE void name_read(struct work *work, __u64 address, bool from_user)
{
    long size = from_user ? bpf_probe_read_user_str(work->name, PK_PATH_MAX, (void *)address)
                          : bpf_probe_read_kernel_str(work->name, PK_PATH_MAX, (void *)address);

    work->name_size = size > 0 ? size - 1 : 0;
}
