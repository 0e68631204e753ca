/* compat: evaluates and records a change to the file tree after the system call has made it. */
#pragma once

#include "hooks/control.h"
#include "lib/change.h"
#include "lib/resolve.h"
#include "lib/syscall.h"

#define AT_SYMLINK_FOLLOW 0x400

/* The argument numbers of a call's paths and folders. A folder of NONE is the working folder. */
#define NONE 0xff
struct path_arguments {
    __u8 op;
    __u8 folder, path, new_folder, new_path;
    __u16 mode; /* used if the inode cannot be found */
};

PK_INLINE struct path_arguments arguments_of(enum call call)
{
    switch (call) {
    case CALL_UNLINK:
        return (struct path_arguments){PK_FILE_DELETE, NONE, 0, 0, 0, 0};
    case CALL_UNLINKAT:
        return (struct path_arguments){PK_FILE_DELETE, 0, 1, 0, 0, 0};
    case CALL_MKDIR:
        return (struct path_arguments){PK_FILE_CREATE, NONE, 0, 0, 0, S_IFDIR};
    case CALL_MKDIRAT:
        return (struct path_arguments){PK_FILE_CREATE, 0, 1, 0, 0, S_IFDIR};
    case CALL_SYMLINK:
        return (struct path_arguments){PK_FILE_CREATE, NONE, 1, 0, 0, S_IFLNK};
    case CALL_SYMLINKAT:
        return (struct path_arguments){PK_FILE_CREATE, 1, 2, 0, 0, S_IFLNK};
    case CALL_RENAME:
        return (struct path_arguments){PK_FILE_RENAME, NONE, 0, NONE, 1, 0};
    case CALL_RENAMEAT:
    case CALL_RENAMEAT2:
        return (struct path_arguments){PK_FILE_RENAME, 0, 1, 2, 3, 0};
    case CALL_LINK:
        return (struct path_arguments){PK_FILE_LINK, NONE, 0, NONE, 1, 0};
    case CALL_LINKAT:
        return (struct path_arguments){PK_FILE_LINK, 0, 1, 2, 3, 0};
    case CALL_CHMOD:
        return (struct path_arguments){PK_FILE_ATTRIBUTES, NONE, 0, 0, 0, 0};
    case CALL_FCHMOD:
        return (struct path_arguments){PK_FILE_ATTRIBUTES, 0, NONE, 0, 0, 0};
    case CALL_FCHMODAT:
        return (struct path_arguments){PK_FILE_ATTRIBUTES, 0, 1, 0, 0, 0};
    default:
        return (struct path_arguments){PK_FILE_TRUNCATE, NONE, 0, 0, 0, S_IFREG};
    }
}

/* Resolves one path of the call, and saves its unresolved remainder in resolution.names[index]. */
PK_FUNCTION int change_resolve(struct scratch *scratch, __u32 index, __u32 folder, __u32 path,
                               __u32 last)
{
    if (!scratch)
        return 0;
    resolve(scratch, folder == NONE ? AT_FDCWD : (int)task_argument(scratch->task, folder),
            path == NONE ? 0 : task_argument(scratch->task, path), last);
    bpf_probe_read_kernel_str(scratch->resolution.names[pk_index(index, 2)], PK_PATH_MAX,
                              scratch->name);
    return 0;
}

PK_INLINE void change_recall(struct scratch *scratch, __u32 index, const struct location *location)
{
    scratch->location = *location;
    name_read(scratch, address_of(scratch->resolution.names[index]), false);
}

/* Like walk_location(), for the path scratch->name below scratch->location. */
PK_INLINE void change_walk(struct scratch *scratch, __u64 inode)
{
    struct pk_match *match = &scratch->match;
    struct location within = {.dentry = scratch->location.dentry};

    pk_set_clear(&scratch->visible_nodes);
    if (is_partial_mount(scratch->location.mount)) {
        walk_pathname(scratch, &within);
        pk_match_collect(match);
        scratch->visible_nodes = match->nodes;
    }
    walk_pathname(scratch, &scratch->location);
    pk_match_collect(match);
    for (__u32 i = 0; i < PK_SET_MAX && i < scratch->visible_nodes.count; i++)
        pk_set_add(&match->nodes, scratch->visible_nodes.keys[i]);
    /*
     * compat has no hook to remove the label of a freed inode. Without a generation number, a label
     * could belong to an earlier inode with the same number.
     */
    if (KREAD(inode, inode, i_generation))
        label_apply(scratch, inode, false);
}

PK_INLINE void change_match(struct scratch *scratch, __u64 inode)
{
    change_walk(scratch, inode);
    if (scratch->name_size)
        missing_lift(scratch);
    else
        lift_path(scratch, &scratch->location);
}

PK_INLINE void change_add_text(struct scratch *scratch, __u32 index,
                               const struct location *location)
{
    change_recall(scratch, index, location);
    if (scratch->name_size)
        text_add_pathname(scratch, index, &scratch->location);
    else
        text_add_path(scratch, index, &scratch->location);
}

PK_INLINE enum resolve_last first_path_last(const struct scratch *scratch, enum call call, __u8 op)
{
    if (op == PK_FILE_DELETE || op == PK_FILE_RENAME)
        return RESOLVE_GONE;
    if (op == PK_FILE_TRUNCATE || op == PK_FILE_ATTRIBUTES ||
        (call == CALL_LINKAT && task_argument(scratch->task, 4) & AT_SYMLINK_FOLLOW))
        return RESOLVE_TARGET;
    return RESOLVE_ENTRY;
}

PK_INLINE int changed(struct scratch *scratch, enum call call)
{
    const struct path_arguments at = arguments_of(call);
    bool paired = at.op == PK_FILE_RENAME || at.op == PK_FILE_LINK;
    bool exchange = call == CALL_RENAMEAT2 && task_argument(scratch->task, 4) & RENAME_EXCHANGE;

    change_resolve(scratch, 0, at.folder, at.path, first_path_last(scratch, call, at.op));
    const struct location old = scratch->location;

    if (paired)
        change_resolve(scratch, 1, at.new_folder, at.new_path, RESOLVE_ENTRY);
    scratch->new_location = scratch->location;
    scratch->inode = scratch->resolution.inode;
    change_prepare(scratch, at.op, at.mode);
    if (at.op == PK_FILE_ATTRIBUTES && !scratch->inode)
        scratch->record.detail.file.mode =
            task_argument(scratch->task, call == CALL_FCHMODAT ? 2 : 1) & ~S_IFMT;
    if (exchange)
        scratch->record.detail.file.access |= PK_ACCESS_WRITE;
    for_each_layer (scratch) {
        change_recall(scratch, 0, &old);
        change_match(scratch, scratch->inode);
        change_evaluate_name(scratch);
        if (!has_new_name(scratch))
            continue;
        change_recall(scratch, 1, &scratch->new_location);
        change_match(scratch, 0);
        change_evaluate_new_name(scratch, exchange ? S_IFREG : 0);
    }
    /* If a folder was renamed, the cached verdicts for the files in it are stale. */
    if (scratch->record.detail.file.op == PK_FILE_RENAME)
        epoch_advance();
    verdict_unheld(scratch);
    if (!is_wanted(scratch) || is_routine_attribute(scratch))
        return 0;
    change_add_text(scratch, 0, &old);
    if (has_new_name(scratch))
        change_add_text(scratch, 1, &scratch->new_location);
    return emit(scratch);
}

PK_INLINE void after_change(const struct pk_member *member, enum call call)
{
    EVALUATE(member, PK_FILE, changed(scratch, call));
}
