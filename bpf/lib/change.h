/* Judging a change to the tree of files: a name that is made, removed or moved, or a mount. */
#pragma once

#include "lib/follow.h"
#include "lib/open.h"

/* Weighs the deny rule, if any, for this access to something at or below a node. */
PK_FUNCTION int weigh_below(struct work *work, __u64 node, __u32 access, int only_if_excepted)
{
    const struct pk_entry *item =
        work ? pk_find(work->match.image, pk_key(PK_KEY_BELOW, node, access)) : NULL;

    if (!item || (only_if_excepted && !follow_is_excepted(work, item->item)))
        return 0;
    work->question.access = access;
    /* The guard stands for all the rules below the node, so a grant for its own is not enough. */
    work->question.lift_only = 1;
    pk_weigh(work->match.image, item->item, &work->question, &work->verdict);
    work->question.lift_only = 0;
    return 0;
}

/*
 * Whatever is put at a place above a guarded name supplies that name: a folder that is moved there,
 * a link that leads elsewhere, or a mount. This weighs the nodes that the matcher has, and that
 * w->old_nodes lacks, but for those with one of the flags in `ignored`.
 */
PK_FUNCTION int weigh_gained(struct work *work, __u32 ignored)
{
    for (__u32 i = 0; work && i < PK_SET_MAX && i < work->match.nodes.count; i++) {
        __u64 node = work->match.nodes.keys[i];

        if (!pk_set_holds(&work->old_nodes, node) &&
            !(pk_node_flags(work->match.image, node) & ignored))
            weigh_below(work, node, PK_ACCESS_WRITE, false);
    }
    return 0;
}

/* A symbolic link above a guarded name supplies it, so to remove the link is to delete the name. */
PK_FUNCTION int weigh_unlinked(struct work *work)
{
    for (__u32 i = 0; work && i < PK_SET_MAX && i < work->match.nodes.count; i++) {
        __u64 node = work->match.nodes.keys[i];

        if (!(pk_node_flags(work->match.image, node) & PK_NODE_OPEN_ENDED))
            weigh_below(work, node, PK_ACCESS_DELETE, false);
    }
    return 0;
}

/* A folder that moves takes along all below it: out of its place, or into an exception. */
PK_FUNCTION int weigh_lost(struct work *work)
{
    for (__u32 i = 0; work && i < PK_SET_MAX && i < work->old_nodes.count; i++) {
        __u64 node = work->old_nodes.keys[i];

        if (pk_set_holds(&work->match.nodes, node))
            continue;
        weigh_below(work, node, PK_ACCESS_READ, true);
        if (!(pk_node_flags(work->match.image, node) & PK_NODE_OPEN_ENDED))
            weigh_below(work, node, PK_ACCESS_DELETE, false);
    }
    return 0;
}

PK_INLINE bool has_new_name(const struct work *work)
{
    __u8 op = work->record.detail.file.op;

    return op == PK_FILE_RENAME || op == PK_FILE_LINK;
}

PK_INLINE __u16 change_type(const struct work *work)
{
    return work->record.detail.file.mode & S_IFMT;
}

/* Whether it is a change to the attributes of a terminal, pipe or the like, that no rule covers. */
PK_INLINE bool is_routine_attribute(const struct work *work)
{
    __u16 type = change_type(work);

    return work->record.detail.file.op == PK_FILE_ATTRIBUTES && !work->verdict.rank && type &&
           type != S_IFREG && type != S_IFDIR;
}

/* With the matcher on the old or only name. */
PK_FUNCTION int change_weigh_name(struct work *work)
{
    if (!work)
        return 0;
    __u8 op = work->record.detail.file.op;

    layer_decide(work, work->record.detail.file.access);
    pk_set_clear(&work->old_nodes);
    if (op == PK_FILE_MOUNT || op == PK_FILE_UNMOUNT ||
        (op == PK_FILE_CREATE && change_type(work) == S_IFLNK))
        weigh_gained(work, PK_NODE_DEEP);
    if (work->record.detail.file.access & PK_ACCESS_DELETE && change_type(work) == S_IFLNK)
        weigh_unlinked(work);
    follow_keep_old(work);
    return 0;
}

/* With the matcher on the new name of a rename or a link, and the type of what it had, or 0. */
PK_FUNCTION int change_weigh_new_name(struct work *work, __u32 replaced)
{
    if (!work)
        return 0;
    layer_decide(work, replaced ? PK_ACCESS_WRITE | PK_ACCESS_DELETE : PK_ACCESS_WRITE);
    if (replaced == S_IFLNK)
        weigh_unlinked(work);
    if (change_type(work) == S_IFLNK)
        weigh_gained(work, PK_NODE_DEEP);
    if (change_type(work) == S_IFDIR) {
        weigh_gained(work, 0);
        weigh_lost(work);
    }
    return 0;
}

/* `mode` is only needed for what does not exist yet. */
PK_FUNCTION int change_prepare(struct work *work, __u32 op, __u32 mode)
{
    if (!work)
        return 0;
    __u8 access = PK_ACCESS_WRITE;

    /* A second name is a way to read a file. */
    if (op == PK_FILE_LINK)
        access = PK_ACCESS_READ;
    else if (op == PK_FILE_RENAME)
        access = PK_ACCESS_READ | PK_ACCESS_DELETE;
    else if (op == PK_FILE_DELETE)
        access = PK_ACCESS_DELETE;
    work->record.detail.file.op = op;
    work->record.detail.file.access = access;
    work->record.detail.file.inode = KREAD(inode, work->inode, i_ino);
    work->record.detail.file.mode = work->inode ? KREAD(inode, work->inode, i_mode) : mode;
    return 0;
}
