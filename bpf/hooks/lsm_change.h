/* lsm: hooks for a member's changes to the file tree. */
#pragma once

#include "lib/change.h"

struct change {
    struct location location;
    struct location new_location;
    __u32 op;
    __u32 mode;
};

PK_INLINE __u64 location_inode(const struct location *location)
{
    return KPOINTER(dentry, location->dentry, d_inode);
}

PK_INLINE void change_evaluate(struct scratch *scratch, bool paired)
{
    for_each_layer (scratch) {
        walk_location(scratch, &scratch->location, scratch->inode);
        lift_path(scratch, &scratch->location);
        change_evaluate_name(scratch);
        if (!paired)
            continue;
        __u64 replaced = location_inode(&scratch->new_location);

        walk_location(scratch, &scratch->new_location, replaced);
        lift_path(scratch, &scratch->new_location);
        change_evaluate_new_name(scratch, inode_type(replaced));
        /* Guards of the visible path, as in a container, must also follow the inode. */
        if (!is_denied(scratch) &&
            !follow_label(scratch, change_type(scratch) == S_IFDIR ? FOLLOW_FOLDER : FOLLOW_MOVE))
            pk_deny_at_limit(&scratch->question, &scratch->verdict);
    }
}

PK_FUNCTION int change_report(struct scratch *scratch, __u64 program)
{
    if (!scratch)
        return 0;
    __u8 op = scratch->record.detail.file.op;
    /* A change with no mount is usually overlayfs's, and the outer change has its own record. */
    bool inner = !scratch->location.mount && op != PK_FILE_ATTRIBUTES;
    bool sets_mode = op == PK_FILE_ATTRIBUTES &&
                     scratch->record.detail.file.mode != KREAD(inode, scratch->inode, i_mode);
    bool repeats = op == PK_FILE_TRUNCATE || (op == PK_FILE_ATTRIBUTES && !sets_mode);

    if (inner ? !is_denied(scratch) : !is_wanted(scratch))
        return 0;
    /* If no rule matches, a change of mode is recorded, but other attributes and mounts are not. */
    if (is_routine_attribute(scratch) ||
        (!scratch->verdict.rank && op >= PK_FILE_ATTRIBUTES && !sets_mode))
        return 0;
    if (repeats && !should_record(scratch, program, pk_mix(inode_identity(scratch->inode), op)))
        return 0;
    text_add_path(scratch, 0, &scratch->location);
    if (has_new_name(scratch))
        text_add_path(scratch, 1, &scratch->new_location);
    return emit(scratch);
}

PK_INLINE int change_denied(struct scratch *scratch, const struct change *change, __u64 program)
{
    scratch->location = change->location;
    scratch->new_location = change->new_location;
    scratch->inode = location_inode(&scratch->location);
    change_prepare(scratch, change->op, change->mode);
    if (change->op == PK_FILE_ATTRIBUTES && change->mode)
        scratch->record.detail.file.mode = change->mode;
    /* `op` is a constant in each hook, so the verifier never sees the half that is unused. */
    change_evaluate(scratch, change->op == PK_FILE_RENAME || change->op == PK_FILE_LINK);
    change_report(scratch, program);
    return is_denied(scratch);
}

PK_INLINE int check_change(const struct change *change)
{
    const struct pk_member *member = current_member();

    return member && EVALUATE(member, PK_FILE, change_denied(scratch, change, member->program))
               ? -EPERM
               : 0;
}

/* The location of an entry of `folder`. If `folder` is null, the location has no mount. */
PK_INLINE struct location entry_location(const struct path *folder, const struct dentry *dentry)
{
    return (struct location){address_of(dentry), folder ? path_mount(folder) : 0};
}

PK_INLINE int check_entry(enum pk_file_op op, const struct path *folder,
                          const struct dentry *dentry, __u16 mode)
{
    struct change change = {.location = entry_location(folder, dentry), .op = op, .mode = mode};

    return check_change(&change);
}

PK_INLINE int check_path(enum pk_file_op op, const struct path *path)
{
    struct change change = {.op = op};

    location_set(&change.location, address_of(path));
    return check_change(&change);
}

PK_INLINE int check_pair(enum pk_file_op op, const struct path *folder, const struct dentry *old,
                         const struct dentry *new)
{
    struct change change = {entry_location(folder, old), entry_location(folder, new), op, 0};

    return check_change(&change);
}

LSM_HOOK(path_mknod, on_create, const struct path *folder, struct dentry *dentry, __u16 mode)
{
    return check_entry(PK_FILE_CREATE, folder, dentry, mode & S_IFMT ? mode : mode | S_IFREG);
}

LSM_HOOK(path_mkdir, on_mkdir, const struct path *folder, struct dentry *dentry, __u16 mode)
{
    return check_entry(PK_FILE_CREATE, folder, dentry, mode | S_IFDIR);
}

LSM_HOOK(path_symlink, on_symlink, const struct path *folder, struct dentry *dentry)
{
    return check_entry(PK_FILE_CREATE, folder, dentry, S_IFLNK);
}

LSM_HOOK(path_unlink, on_unlink, const struct path *folder, struct dentry *dentry)
{
    return check_entry(PK_FILE_DELETE, folder, dentry, 0);
}

LSM_HOOK(path_rmdir, on_rmdir, const struct path *folder, struct dentry *dentry)
{
    return check_entry(PK_FILE_DELETE, folder, dentry, 0);
}

LSM_HOOK(path_truncate, on_truncate, const struct path *path)
{
    return check_path(PK_FILE_TRUNCATE, path);
}

/* From Linux 6.2, ftruncate calls this hook. An open with O_TRUNC was evaluated as a write. */
LSM_HOOK(file_truncate, on_truncate_file_optional, struct file *file)
{
    return task_lookup(bpf_get_current_task()) ? 0 : check_path(PK_FILE_TRUNCATE, &file->f_path);
}

LSM_HOOK(path_chmod, on_chmod, const struct path *path, __u16 mode)
{
    struct change change = {.op = PK_FILE_ATTRIBUTES};

    location_set(&change.location, address_of(path));
    change.mode = inode_type(location_inode(&change.location)) | (mode & ~S_IFMT);
    return check_change(&change);
}

LSM_HOOK(path_chown, on_chown, const struct path *path)
{
    return check_path(PK_FILE_ATTRIBUTES, path);
}

/* On Linux 6.1 this hook also sees POSIX ACLs. Later kernels have separate hooks for them. */
LSM_HOOK(inode_setxattr, on_set_attribute, void *owner_map, struct dentry *dentry)
{
    return check_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_set_acl, on_set_acl_optional, void *owner_map, struct dentry *dentry)
{
    return check_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_removexattr, on_remove_attribute, void *owner_map, struct dentry *dentry)
{
    return check_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(inode_remove_acl, on_remove_acl_optional, void *owner_map, struct dentry *dentry)
{
    return check_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

/* From Linux 6.17, file_setattr(2) sets flags such as immutable with no ioctl. */
LSM_HOOK(inode_file_setattr, on_set_flags_optional, struct dentry *dentry)
{
    return check_entry(PK_FILE_ATTRIBUTES, NULL, dentry, 0);
}

LSM_HOOK(path_link, on_link, struct dentry *old, const struct path *folder, struct dentry *new)
{
    return check_pair(PK_FILE_LINK, folder, old, new);
}

LSM_HOOK(path_rename, on_rename, const struct path *old_folder, struct dentry *old,
         const struct path *new_folder, struct dentry *new, unsigned int flags)
{
    if (flags & RENAME_EXCHANGE && check_pair(PK_FILE_RENAME, new_folder, new, old))
        return -EPERM;
    return check_pair(PK_FILE_RENAME, new_folder, old, new);
}

/*
 * A member can mount an overlay whose upper layer is a guarded folder. overlayfs changes its layers
 * with overridden credentials, and only the inode hooks see those changes.
 */
PK_INLINE bool is_inside_overlay(void)
{
    __u64 task = bpf_get_current_task();

    return KPOINTER(task_struct, task, cred) != KPOINTER(task_struct, task, real_cred);
}

LSM_HOOK(inode_create, on_layer_create, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? check_entry(PK_FILE_CREATE, NULL, dentry, S_IFREG) : 0;
}

LSM_HOOK(inode_symlink, on_layer_symlink, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? check_entry(PK_FILE_CREATE, NULL, dentry, S_IFLNK) : 0;
}

LSM_HOOK(inode_unlink, on_layer_unlink, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? check_entry(PK_FILE_DELETE, NULL, dentry, 0) : 0;
}

LSM_HOOK(inode_rmdir, on_layer_rmdir, struct inode *folder, struct dentry *dentry)
{
    return is_inside_overlay() ? check_entry(PK_FILE_DELETE, NULL, dentry, 0) : 0;
}

LSM_HOOK(inode_link, on_layer_link, struct dentry *old, struct inode *folder, struct dentry *new)
{
    return is_inside_overlay() ? check_pair(PK_FILE_LINK, NULL, old, new) : 0;
}

LSM_HOOK(inode_rename, on_layer_rename, struct inode *old_folder, struct dentry *old,
         struct inode *new_folder, struct dentry *new)
{
    return is_inside_overlay() ? check_pair(PK_FILE_RENAME, NULL, old, new) : 0;
}
