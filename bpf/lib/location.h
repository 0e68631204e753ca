/* A location in the file tree is a dentry and a mount, like a struct path. */
#pragma once

#include "lib/scratch.h"

PK_INLINE __u64 mount_of(__u64 vfsmount)
{
    return vfsmount - KOFFSET(mount, mnt);
}

PK_INLINE void location_set(struct location *location, __u64 path)
{
    location->dentry = KPOINTER(path, path, dentry);
    location->mount = mount_of(KPOINTER(path, path, mnt));
}

/* This avoids path->mnt: the verifier searches all kernel types for each pointer read directly. */
PK_INLINE __u64 path_mount(const struct path *path)
{
    return mount_of(KPOINTER(path, address_of(path), mnt));
}

PK_INLINE __u64 file_path(__u64 file)
{
    return file + KOFFSET(file, f_path);
}

PK_INLINE __u64 task_folder(__u64 task)
{
    return KPOINTER(task_struct, task, fs) + KOFFSET(fs_struct, pwd);
}

PK_INLINE __u64 task_root(__u64 task)
{
    return KPOINTER(task_struct, task, fs) + KOFFSET(fs_struct, root);
}

PK_INLINE __u64 current_folder(void)
{
    return task_folder(bpf_get_current_task());
}

PK_INLINE __u16 inode_type(__u64 inode)
{
    return KREAD(inode, inode, i_mode) & S_IFMT;
}

PK_INLINE __u64 inode_magic(__u64 inode)
{
    return KREAD(super_block, KPOINTER(inode, inode, i_sb), s_magic);
}

/* Returns the count of mount changes in the mount's namespace, or 0 if that is unknown. */
PK_INLINE __u64 mount_changes(__u64 mount)
{
    if (!bpf_core_field_exists(((struct mnt_namespace *)0)->event))
        return 0;
    return KREAD(mnt_namespace, KPOINTER(mount, mount, mnt_ns), event);
}

enum climb {
    CLIMB_TOP,   /* there is nothing above */
    CLIMB_NAME,  /* moved from an entry to its folder */
    CLIMB_MOUNT, /* moved from a mount's root to its mount point */
};

PK_INLINE enum climb location_climb(struct location *location)
{
    if (location->mount && location->dentry == KPOINTER(mount, location->mount, mnt.mnt_root)) {
        __u64 parent = KPOINTER(mount, location->mount, mnt_parent);

        if (parent == location->mount)
            return CLIMB_TOP;
        location->dentry = KPOINTER(mount, location->mount, mnt_mountpoint);
        location->mount = parent;
        return CLIMB_MOUNT;
    }
    __u64 parent = KPOINTER(dentry, location->dentry, d_parent);

    if (parent == location->dentry || !parent)
        return CLIMB_TOP;
    location->dentry = parent;
    return CLIMB_NAME;
}

PK_INLINE __u32 dentry_name_size(__u64 dentry)
{
    __u64 size = KREAD(dentry, dentry, d_name.len);

    return size < PK_NAME_MAX ? size : PK_NAME_MAX;
}

PK_INLINE void name_of_dentry(struct pk_name *name, __u64 dentry)
{
    name->size = dentry_name_size(dentry);
    read_text(name->bytes, pk_index(name->size, PK_NAME_MAX + 1),
              KPOINTER(dentry, dentry, d_name.name));
}

#define WORD(literal)                                                                              \
    (((union {                                                                                     \
         char bytes[8];                                                                            \
         __u64 word;                                                                               \
     }){literal})                                                                                  \
         .word)

/* Whether a dentry has this name, of at most seven bytes. */
#define dentry_is(dentry, literal) (dentry_short_name(dentry) == WORD(literal))

/* Returns a name of at most seven bytes packed into one word, or 0 if the name is longer. */
PK_FUNCTION __u64 dentry_short_name(__u64 dentry)
{
    __u64 word = 0;
    __u32 size = dentry_name_size(dentry);

    if (size < sizeof(word))
        bpf_probe_read_kernel(&word, pk_index(size, 8), KREAD(dentry, dentry, d_name.name));
    return word;
}
