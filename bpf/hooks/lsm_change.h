/* Changes to the tree of files by a member. */
#pragma once

#include "lib/change.h"

struct change {
    struct place place;
    struct place new_place;
    __u32 op;
    __u32 mode;
};

PK_INLINE __u64 place_inode(const struct place *place)
{
    return KPOINTER(dentry, place->dentry, d_inode);
}

PK_INLINE void change_weigh(struct work *work, bool paired)
{
    for_each_layer (work) {
        walk_place(work, &work->place, work->inode);
        lift_path(work, &work->place);
        change_weigh_name(work);
        if (!paired)
            continue;
        __u64 replaced = place_inode(&work->new_place);

        walk_place(work, &work->new_place, replaced);
        lift_path(work, &work->new_place);
        change_weigh_new_name(work, inode_type(replaced));
        /* What only the visible path gives a thing, as in a container, must follow it too. */
        if (!is_denied(work) &&
            !follow_label(work, change_type(work) == S_IFDIR ? FOLLOW_FOLDER : FOLLOW_MOVE))
            pk_weigh_bound(&work->question, &work->verdict);
    }
}

PK_FUNCTION int change_report(struct work *work, __u64 program)
{
    if (!work)
        return 0;
    __u8 op = work->record.detail.file.op;
    /* With no mount it is mostly overlayfs at work, for a change that has its own record. */
    bool inner = !work->place.mount && op != PK_FILE_ATTRIBUTES;
    bool sets_mode = op == PK_FILE_ATTRIBUTES &&
                     work->record.detail.file.mode != KREAD(inode, work->inode, i_mode);
    bool repeats = op == PK_FILE_TRUNCATE || (op == PK_FILE_ATTRIBUTES && !sets_mode);

    if (inner ? !is_denied(work) : !is_wanted(work))
        return 0;
    /* Of attributes and mounts, only a new mode is recorded with no rule. */
    if (is_routine_attribute(work) ||
        (!work->verdict.rank && op >= PK_FILE_ATTRIBUTES && !sets_mode))
        return 0;
    if (repeats && !is_news(work, program, pk_mix(inode_identity(work->inode), op)))
        return 0;
    text_add_path(work, 0, &work->place);
    if (has_new_name(work))
        text_add_path(work, 1, &work->new_place);
    return emit(work);
}

PK_INLINE int change_denied(struct work *work, const struct change *change, __u64 program)
{
    work->place = change->place;
    work->new_place = change->new_place;
    work->inode = place_inode(&work->place);
    change_prepare(work, change->op, change->mode);
    if (change->op == PK_FILE_ATTRIBUTES && change->mode)
        work->record.detail.file.mode = change->mode;
    /* Known when a hook is compiled, so that most hooks give the verifier less to check. */
    change_weigh(work, change->op == PK_FILE_RENAME || change->op == PK_FILE_LINK);
    change_report(work, program);
    return is_denied(work);
}

PK_INLINE int judge_change(const struct change *change)
{
    const struct pk_member *member = current_member();

    return member && JUDGE(member, PK_FILE, change_denied(work, change, member->program)) ? -EPERM
                                                                                          : 0;
}

/* An entry of `folder`, or with a null folder a dentry that has no mount. */
PK_INLINE struct place entry_place(const struct path *folder, const struct dentry *dentry)
{
    return (struct place){address_of(dentry), folder ? path_mount(folder) : 0};
}

PK_INLINE int judge_entry(enum pk_file_op op, const struct path *folder,
                          const struct dentry *dentry, __u16 mode)
{
    struct change change = {.place = entry_place(folder, dentry), .op = op, .mode = mode};

    return judge_change(&change);
}

PK_INLINE int judge_path(enum pk_file_op op, const struct path *path)
{
    struct change change = {.op = op};

    place_set(&change.place, address_of(path));
    return judge_change(&change);
}

PK_INLINE int judge_pair(enum pk_file_op op, const struct path *folder, const struct dentry *old,
                         const struct dentry *new)
{
    struct change change = {entry_place(folder, old), entry_place(folder, new), op, 0};

    return judge_change(&change);
}

LSM_HOOK(path_mknod, on_create, const struct path *folder, struct dentry *dentry, __u16 mode)
{
    return judge_entry(PK_FILE_CREATE, folder, dentry, mode & S_IFMT ? mode : mode | S_IFREG);
}

LSM_HOOK(path_mkdir, on_mkdir, const struct path *folder, struct dentry *dentry, __u16 mode)
{
    return judge_entry(PK_FILE_CREATE, folder, dentry, mode | S_IFDIR);
}

LSM_HOOK(path_symlink, on_symlink, const struct path *folder, struct dentry *dentry)
{
    return judge_entry(PK_FILE_CREATE, folder, dentry, S_IFLNK);
}

LSM_HOOK(path_unlink, on_unlink, const struct path *folder, struct dentry *dentry)
{
    return judge_entry(PK_FILE_DELETE, folder, dentry, 0);
}

LSM_HOOK(path_rmdir, on_rmdir, const struct path *folder, struct dentry *dentry)
{
    return judge_entry(PK_FILE_DELETE, folder, dentry, 0);
}

LSM_HOOK(path_truncate, on_truncate, const struct path *path)
{
    return judge_path(PK_FILE_TRUNCATE, path);
}

/* From Linux 6.2, an open file comes here instead. An open that truncates was judged as a write. */
LSM_HOOK(file_truncate, on_truncate_file_optional, struct file *file)
{
    return task_lookup(bpf_get_current_task()) ? 0 : judge_path(PK_FILE_TRUNCATE, &file->f_path);
}

LSM_HOOK(path_chmod, on_chmod, const struct path *path, __u16 mode)
{
    struct change change = {.op = PK_FILE_ATTRIBUTES};

    place_set(&change.place, address_of(path));
    change.mode = inode_type(place_inode(&change.place)) | (mode & ~S_IFMT);
    return judge_change(&change);
}

LSM_HOOK(path_chown, on_chown, const struct path *path)
{
    return judge_path(PK_FILE_ATTRIBUTES, path);
}

/* An access list is an attribute on Linux 6.1, and has a hook of its own later. */
LSM_HOOK(inode_setxattr, on_set_attribute, void *owner_map, struct dentry *dentry)
{
    return judge_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_set_acl, on_set_acl_optional, void *owner_map, struct dentry *dentry)
{
    return judge_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_removexattr, on_remove_attribute, void *owner_map, struct dentry *dentry)
{
    return judge_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_remove_acl, on_remove_acl_optional, void *owner_map, struct dentry *dentry)
{
    return judge_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

/* From Linux 6.17, file_setattr(2) sets flags such as immutable with no ioctl. */
LSM_HOOK(inode_file_setattr, on_set_flags_optional, struct dentry *dentry)
{
    return judge_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(path_link, on_link, struct dentry *old, const struct path *folder, struct dentry *new)
{
    return judge_pair(PK_FILE_LINK, folder, old, new);
}

LSM_HOOK(path_rename, on_rename, const struct path *old_folder, struct dentry *old,
         const struct path *new_folder, struct dentry *new, unsigned int flags)
{
    if (flags & RENAME_EXCHANGE && judge_pair(PK_FILE_RENAME, new_folder, new, old))
        return -EPERM;
    return judge_pair(PK_FILE_RENAME, new_folder, old, new);
}

/*
 * A member can mount an overlay whose upper layer is a guarded folder. overlayfs changes its layers
 * under borrowed credentials, and only the inode hooks see that.
 */
PK_INLINE bool is_inside_overlay(void)
{
    __u64 task = bpf_get_current_task();

    return KPOINTER(task_struct, task, cred) != KPOINTER(task_struct, task, real_cred);
}

LSM_HOOK(inode_create, on_layer_create, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? judge_entry(PK_FILE_CREATE, NULL, dentry, S_IFREG) : 0;
}

LSM_HOOK(inode_symlink, on_layer_symlink, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? judge_entry(PK_FILE_CREATE, NULL, dentry, S_IFLNK) : 0;
}

LSM_HOOK(inode_unlink, on_layer_unlink, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? judge_entry(PK_FILE_DELETE, NULL, dentry, 0) : 0;
}

LSM_HOOK(inode_rmdir, on_layer_rmdir, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? judge_entry(PK_FILE_DELETE, NULL, dentry, 0) : 0;
}

LSM_HOOK(inode_link, on_layer_link, struct dentry *old, struct inode *folder, struct dentry *new)
{
    return is_inside_overlay() ? judge_pair(PK_FILE_LINK, NULL, old, new) : 0;
}

LSM_HOOK(inode_rename, on_layer_rename, struct inode *old_folder, struct dentry *old,
         struct inode *new_folder, struct dentry *new)
{
    return is_inside_overlay() ? judge_pair(PK_FILE_RENAME, NULL, old, new) : 0;
}
