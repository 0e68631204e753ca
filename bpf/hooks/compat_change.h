/* compat: a change to the tree of files, judged and recorded once the call has made it. */
#pragma once

#include "hooks/control.h"
#include "lib/change.h"
#include "lib/resolve.h"
#include "lib/syscall.h"

#define AT_SYMLINK_FOLLOW 0x400

/* Where a call has its paths, as argument numbers. With no folder it is the working one. */
#define NONE 0xff
struct path_arguments {
    __u8 op;
    __u8 folder, path, new_folder, new_path;
    __u16 mode; /* for when the thing cannot be found */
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

/* Follows one path of the call, and keeps what is left of it as name number `index`. */
PK_FUNCTION int change_resolve(struct work *work, __u32 index, __u32 folder, __u32 path, __u32 last)
{
    if (!work)
        return 0;
    resolve(work, folder == NONE ? AT_FDCWD : (int)task_argument(work->task, folder),
            path == NONE ? 0 : task_argument(work->task, path), last);
    bpf_probe_read_kernel_str(work->resolution.names[pk_index(index, 2)], PK_PATH_MAX, work->name);
    return 0;
}

PK_INLINE void change_recall(struct work *work, __u32 index, const struct place *place)
{
    work->place = *place;
    name_read(work, address_of(work->resolution.names[index]), false);
}

/* As walk_place(), for w->name below w->place. */
PK_INLINE void change_walk(struct work *work, __u64 inode)
{
    struct pk_match *match = &work->match;
    struct place within = {.dentry = work->place.dentry};

    pk_set_clear(&work->visible_nodes);
    if (is_partial_mount(work->place.mount)) {
        walk_spelled(work, &within);
        pk_match_collect(match);
        work->visible_nodes = match->nodes;
    }
    walk_spelled(work, &work->place);
    pk_match_collect(match);
    for (__u32 i = 0; i < PK_SET_MAX && i < work->visible_nodes.count; i++)
        pk_set_add(&match->nodes, work->visible_nodes.keys[i]);
    /* No hook removes a dead inode's label here, and such an inode cannot be told from its heir. */
    if (KREAD(inode, inode, i_generation))
        label_apply(work, inode, false);
}

PK_INLINE void change_match(struct work *work, __u64 inode)
{
    change_walk(work, inode);
    if (work->name_size)
        missing_lift(work);
    else
        lift_path(work, &work->place);
}

PK_INLINE void change_add_text(struct work *work, __u32 index, const struct place *place)
{
    change_recall(work, index, place);
    if (work->name_size)
        text_add_spelled(work, index, &work->place);
    else
        text_add_path(work, index, &work->place);
}

PK_INLINE enum resolve_last first_path_last(const struct work *work, enum call call, __u8 op)
{
    if (op == PK_FILE_DELETE || op == PK_FILE_RENAME)
        return RESOLVE_GONE;
    if (op == PK_FILE_TRUNCATE || op == PK_FILE_ATTRIBUTES ||
        (call == CALL_LINKAT && task_argument(work->task, 4) & AT_SYMLINK_FOLLOW))
        return RESOLVE_TARGET;
    return RESOLVE_ENTRY;
}

PK_INLINE int changed(struct work *work, enum call call)
{
    const struct path_arguments at = arguments_of(call);
    bool paired = at.op == PK_FILE_RENAME || at.op == PK_FILE_LINK;
    bool exchange = call == CALL_RENAMEAT2 && task_argument(work->task, 4) & RENAME_EXCHANGE;

    change_resolve(work, 0, at.folder, at.path, first_path_last(work, call, at.op));
    const struct place old = work->place;

    if (paired)
        change_resolve(work, 1, at.new_folder, at.new_path, RESOLVE_ENTRY);
    work->new_place = work->place;
    work->inode = work->resolution.inode;
    change_prepare(work, at.op, at.mode);
    if (at.op == PK_FILE_ATTRIBUTES && !work->inode)
        work->record.detail.file.mode =
            task_argument(work->task, call == CALL_FCHMODAT ? 2 : 1) & ~S_IFMT;
    if (exchange)
        work->record.detail.file.access |= PK_ACCESS_WRITE;
    for_each_layer (work) {
        change_recall(work, 0, &old);
        change_match(work, work->inode);
        change_weigh_name(work);
        if (!has_new_name(work))
            continue;
        change_recall(work, 1, &work->new_place);
        change_match(work, 0);
        change_weigh_new_name(work, exchange ? S_IFREG : 0);
    }
    /* It may have been a folder, and cached verdicts for the files in it no longer hold. */
    if (work->record.detail.file.op == PK_FILE_RENAME)
        epoch_advance();
    verdict_unheld(work);
    if (!is_wanted(work) || is_routine_attribute(work))
        return 0;
    change_add_text(work, 0, &old);
    if (has_new_name(work))
        change_add_text(work, 1, &work->new_place);
    return emit(work);
}

PK_INLINE void after_change(const struct pk_member *member, enum call call)
{
    JUDGE(member, PK_FILE, changed(work, call));
}
