/* lsm: hooks for access to a file's contents, which starts with an open or a received file. */
#pragma once

#include "lib/open.h"

PK_INLINE int open_denied(struct scratch *scratch, struct pk_member *member, __u64 file,
                          __u8 access, __u64 hash)
{
    open_prepare(scratch, file, access);
    bool inner = is_inner_open(file, mount_of(KPOINTER(file, file, f_path.mnt)));

    /* overlayfs keeps its layers on private mounts, whose roots are no process's root folder. */
    if (inner)
        scratch->location.mount = 0;
    open_evaluate(scratch, member);
    if (!inner) {
        member->outer_rule = scratch->verdict.rule;
        open_report(scratch, member->program);
    } else if (is_denied(scratch) || (scratch->verdict.outcome >= PK_ALERTED &&
                                      scratch->verdict.rule != member->outer_rule)) {
        open_report(scratch, member->program);
    }
    open_remember(scratch, hash);
    return is_denied(scratch);
}

PK_INLINE int check_file(struct pk_member *member, struct file *file, __u8 access)
{
    const struct inode *inode = file->f_inode;
    const struct dentry *dentry = file->f_path.dentry;
    const struct vfsmount *vfsmount = file->f_path.mnt;
    __u64 address = address_of(vfsmount), mount = mount_of(address);
    __u64 folder = folder_life(address + distance(vfsmount, dentry->d_parent->d_inode));
    __u64 hash =
        open_hash(member, folder, mount + (mount_changes(mount) << 32), dentry->d_name.hash,
                  inode_hash(inode->i_ino, inode->i_generation, inode->i_sb->s_dev), access);

    if (cache_has(hash))
        return 0;
    return EVALUATE(member, PK_FILE, open_denied(scratch, member, address_of(file), access, hash));
}

/* If the collector is opening an overlay file to label it, labels this underlying file. */
PK_INLINE void label_underlying(const struct file *file)
{
    const struct pk_globals *shared = globals_of();

    if (shared && shared->learner == bpf_get_current_task())
        label_from_collector(address_of(file->f_inode));
}

LSM_HOOK(file_open, on_open, struct file *file)
{
    struct pk_member *member = current_member();

    if (member)
        return check_file(member, file, open_access(file->f_flags)) ? -EPERM : 0;
    if (file->f_flags & O_NOATIME)
        label_underlying(file);
    return 0;
}

PK_INLINE bool has_exec_rules(const struct pk_member *member)
{
    const struct pk_session *session = session_of(member->session, member->slot);
    __u32 features = 0;

    for (int i = 0; session && i < PK_LAYERS_MAX && i < session->layer_count; i++)
        features |= pk_features(PK_LAYER_SLOT(session->layers[i]));
    return features & PK_FEATURE_EXEC_RULES;
}

/* The dynamic linker can run a program that is never passed to execve. */
LSM_HOOK(mmap_file, on_map, struct file *file, unsigned long asked, unsigned long protection)
{
    const unsigned long executable = 4;
    struct pk_member *member = file && protection & executable ? current_member() : NULL;

    /* If execve itself is mapping the file, it was evaluated when execve opened it. */
    if (!member || file->f_flags & OPEN_FOR_EXEC || !has_exec_rules(member))
        return 0;
    return check_file(member, file, PK_ACCESS_EXEC) ? -EPERM : 0;
}
