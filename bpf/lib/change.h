/* Evaluates a change to the file tree: a name that is created, removed or renamed, or a mount. */
#pragma once

#include "lib/follow.h"
#include "lib/open.h"

/* If a rule denies this access to anything at or below the node, evaluates that rule. */
PK_FUNCTION int evaluate_below(struct scratch *scratch, __u64 node, __u32 access,
                               int only_if_excepted)
{
    const struct pk_entry *item =
        scratch ? pk_find(scratch->match.policy, pk_key(PK_KEY_BELOW, node, access)) : NULL;

    if (!item || (only_if_excepted && !follow_is_excepted(scratch, item->item)))
        return 0;
    scratch->question.access = access;
    /* This guard stands for all rules below the node, so a grant for its rule is not enough. */
    scratch->question.lift_only = 1;
    pk_evaluate_guard(scratch->match.policy, item->item, &scratch->question, &scratch->verdict);
    scratch->question.lift_only = 0;
    return 0;
}

/*
 * Putting a folder, a symlink or a mount at an ancestor of a guarded path can create a file at that
 * path, so it counts as a write. This evaluates the nodes that are in the matcher but not in
 * scratch->old_nodes, except those with a flag in `ignored`.
 */
PK_FUNCTION int evaluate_gained(struct scratch *scratch, __u32 ignored)
{
    for (__u32 i = 0; scratch && i < PK_SET_MAX && i < scratch->match.nodes.count; i++) {
        __u64 node = scratch->match.nodes.keys[i];

        if (!pk_set_holds(&scratch->old_nodes, node) &&
            !(pk_node_flags(scratch->match.policy, node) & ignored))
            evaluate_below(scratch, node, PK_ACCESS_WRITE, false);
    }
    return 0;
}

/* If a guarded path goes through a symlink, removing the link counts as deleting that path. */
PK_FUNCTION int evaluate_unlinked(struct scratch *scratch)
{
    for (__u32 i = 0; scratch && i < PK_SET_MAX && i < scratch->match.nodes.count; i++) {
        __u64 node = scratch->match.nodes.keys[i];

        if (!(pk_node_flags(scratch->match.policy, node) & PK_NODE_OPEN_ENDED))
            evaluate_below(scratch, node, PK_ACCESS_DELETE, false);
    }
    return 0;
}

/* Renaming a folder can move the files below it away from a guarded path or into an exception. */
PK_FUNCTION int evaluate_lost(struct scratch *scratch)
{
    for (__u32 i = 0; scratch && i < PK_SET_MAX && i < scratch->old_nodes.count; i++) {
        __u64 node = scratch->old_nodes.keys[i];

        if (pk_set_holds(&scratch->match.nodes, node))
            continue;
        evaluate_below(scratch, node, PK_ACCESS_READ, true);
        if (!(pk_node_flags(scratch->match.policy, node) & PK_NODE_OPEN_ENDED))
            evaluate_below(scratch, node, PK_ACCESS_DELETE, false);
    }
    return 0;
}

PK_INLINE bool has_new_name(const struct scratch *scratch)
{
    __u8 op = scratch->record.detail.file.op;

    return op == PK_FILE_RENAME || op == PK_FILE_LINK;
}

PK_INLINE __u16 change_type(const struct scratch *scratch)
{
    return scratch->record.detail.file.mode & S_IFMT;
}

/* Whether this changes the attributes of a special file, such as a pipe, that no rule matches. */
PK_INLINE bool is_routine_attribute(const struct scratch *scratch)
{
    __u16 type = change_type(scratch);

    return scratch->record.detail.file.op == PK_FILE_ATTRIBUTES && !scratch->verdict.rank && type &&
           type != S_IFREG && type != S_IFDIR;
}

/* Call with the matcher on the old name, or on the only name if there is one. */
PK_FUNCTION int change_evaluate_name(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u8 op = scratch->record.detail.file.op;

    layer_decide(scratch, scratch->record.detail.file.access);
    pk_set_clear(&scratch->old_nodes);
    if (op == PK_FILE_MOUNT || op == PK_FILE_UNMOUNT ||
        (op == PK_FILE_CREATE && change_type(scratch) == S_IFLNK))
        evaluate_gained(scratch, PK_NODE_DEEP);
    if (scratch->record.detail.file.access & PK_ACCESS_DELETE && change_type(scratch) == S_IFLNK)
        evaluate_unlinked(scratch);
    follow_keep_old(scratch);
    return 0;
}

/* Call with the matcher on the new name. `replaced` is the type of the file there, or 0. */
PK_FUNCTION int change_evaluate_new_name(struct scratch *scratch, __u32 replaced)
{
    if (!scratch)
        return 0;
    layer_decide(scratch, replaced ? PK_ACCESS_WRITE | PK_ACCESS_DELETE : PK_ACCESS_WRITE);
    if (replaced == S_IFLNK)
        evaluate_unlinked(scratch);
    if (change_type(scratch) == S_IFLNK)
        evaluate_gained(scratch, PK_NODE_DEEP);
    if (change_type(scratch) == S_IFDIR) {
        evaluate_gained(scratch, 0);
        evaluate_lost(scratch);
    }
    return 0;
}

/* Fills in the record. `mode` is used only if the inode does not exist yet. */
PK_FUNCTION int change_prepare(struct scratch *scratch, __u32 op, __u32 mode)
{
    if (!scratch)
        return 0;
    __u8 access = PK_ACCESS_WRITE;

    /* A new hard link is another way to read the file. */
    if (op == PK_FILE_LINK)
        access = PK_ACCESS_READ;
    else if (op == PK_FILE_RENAME)
        access = PK_ACCESS_READ | PK_ACCESS_DELETE;
    else if (op == PK_FILE_DELETE)
        access = PK_ACCESS_DELETE;
    scratch->record.detail.file.op = op;
    scratch->record.detail.file.access = access;
    scratch->record.detail.file.inode = KREAD(inode, scratch->inode, i_ino);
    scratch->record.detail.file.mode = scratch->inode ? KREAD(inode, scratch->inode, i_mode) : mode;
    return 0;
}
