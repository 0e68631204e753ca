/* Judging the open of a file. Both engines use this; they differ in how they hear of an open. */
#pragma once

#include "lib/operation.h"
#include "lib/reader.h"
#include "lib/walk.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* The state of a look-up, which a task has for as long as an open takes. */
struct nameidata {
    struct path path;
    struct inode *inode;
};

struct task_struct___lookup {
    struct nameidata *nameidata;
};

#pragma clang attribute pop

PK_INLINE __u64 task_lookup(__u64 task)
{
    return KPOINTER(task_struct___lookup, task, nameidata);
}

PK_INLINE __u8 open_access(__u32 flags)
{
    __u8 access = (flags & O_ACCMODE) == O_WRONLY ? 0 : PK_ACCESS_READ;

    if (flags & (O_ACCMODE | O_TRUNC))
        access |= PK_ACCESS_WRITE;
    /* Running a file is also a way to read it. */
    return flags & OPEN_FOR_EXEC ? access | PK_ACCESS_EXEC : access;
}

/* What a verdict on this open depends on, short of the folders above it: the epoch covers those. */
PK_INLINE __u64 open_hash(const struct pk_member *member, __u64 folder, __u64 mount, __u64 name,
                          __u64 inode, __u8 access)
{
    __u64 hash = pk_mix(epoch_hash() ^ folder, name + member->session);

    hash = pk_mix(hash ^ inode, mount);
    return pk_mix(hash ^ member->program, member->subject.role << 8 | access);
}

PK_INLINE __u64 inode_hash(__u64 number, __u32 generation, __u64 filesystem)
{
    return (number ^ (__u64)generation << 32) * 0x9e3779b97f4a7c15ULL + filesystem;
}

PK_FUNCTION __u64 inode_identity(__u64 inode)
{
    return inode_hash(KREAD(inode, inode, i_ino), KREAD(inode, inode, i_generation),
                      KPOINTER(inode, inode, i_sb));
}

/* Whether it is overlayfs that opens the file, on behalf of an open that was already judged. */
PK_INLINE bool is_inner_open(__u64 file, __u64 mount)
{
    return KREAD(file, file, f_mode) & FMODE_NOACCOUNT ||
           KPOINTER(mount, mount, mnt_ns) == MNT_NS_INTERNAL;
}

PK_FUNCTION int open_prepare(struct work *work, __u64 file, __u32 access)
{
    if (!work)
        return 0;
    place_set(&work->place, file_path(file));
    work->inode = KPOINTER(file, file, f_inode);
    work->record.detail.file.op = PK_FILE_OPEN;
    work->record.detail.file.access = access;
    work->record.detail.file.inode = KREAD(inode, work->inode, i_ino);
    work->record.detail.file.mode = KREAD(inode, work->inode, i_mode);
    /* Before Linux 6.7, overlayfs opens the real inode under the overlay's path. */
    if (bpf_core_field_exists(((struct dentry *)0)->d_u) &&
        KPOINTER(dentry, work->place.dentry, d_inode) != work->inode) {
        __u64 alias = KPOINTER(inode, work->inode, i_dentry.first);

        if (alias)
            work->place = (struct place){.dentry = alias - KOFFSET(dentry, d_u)};
    }
    return 0;
}

/*
 * compat: whether the open in which w->task waits has created `file`; the record then says so. A
 * look-up steps into a file that it finds, but keeps the folder's inode for one that it creates.
 */
PK_INLINE bool open_has_created(struct work *work, __u64 file)
{
    __u64 lookup = task_lookup(work->task), dentry = KPOINTER(file, file, f_path.dentry);

    if (work->record.type != PK_FILE || KPOINTER(nameidata, lookup, path.dentry) != dentry ||
        KPOINTER(nameidata, lookup, inode) !=
            KPOINTER(dentry, KPOINTER(dentry, dentry, d_parent), d_inode) ||
        KPOINTER(nameidata, lookup, inode) == work->inode)
        return false;
    work->record.detail.file.op = PK_FILE_CREATE;
    return true;
}

/* The process that an inode of /proc is about, or 0. */
PK_INLINE __u64 proc_task(__u64 inode)
{
    return task_of_pid(KPOINTER(proc_inode, inode - KOFFSET(proc_inode, vfs_inode), pid));
}

PK_INLINE __u32 proc_operation(struct work *work, const struct pk_member *member)
{
    __u64 task = work->target = proc_task(work->inode);

    if (!task)
        return PK_OP_NONE;
    if (dentry_is(work->place.dentry, "mem") || dentry_is(work->place.dentry, "environ"))
        return reach_operation(member, task);
    if (work->record.detail.file.access & PK_ACCESS_WRITE && is_shielded(task))
        return PK_OP_PICKET_PROCESS;
    return PK_OP_NONE;
}

#define DEVICE(major, minor) ((major) << 20 | (minor))

PK_INLINE __u32 device_operation(struct work *work)
{
    const __u32 scsi_generic = 21, tunnel = DEVICE(10, 200);
    __u32 device = KREAD(inode, work->inode, i_rdev);

    if (device >> 20 == scsi_generic)
        return PK_OP_RAW_DISK;
    /* Below the first user namespace, a tunnel can only lead to a network of the session's own. */
    if (device == tunnel && has_host_rights(work->task))
        return PK_OP_RAW_NETWORK;
    return PK_OP_NONE;
}

/* The operation that this open amounts to, or PK_OP_NONE. It sets w->target. */
PK_FUNCTION __u32 open_operation(struct work *work, const struct pk_member *member)
{
    if (!work || !member)
        return PK_OP_NONE;
    __u16 type = work->record.detail.file.mode & S_IFMT;
    __u64 magic = inode_magic(work->inode);

    work->target = 0;
    if (type == S_IFBLK)
        return PK_OP_RAW_DISK;
    /* Opened by handle, with no folder in the cache: nothing says where it is. */
    if (type == S_IFREG && KREAD(dentry, work->place.dentry, d_flags) & DCACHE_DISCONNECTED)
        return PK_OP_RAW_DISK;
    if (type == S_IFCHR)
        return device_operation(work);
    if (type == S_IFREG && magic == PROC_SUPER_MAGIC)
        return proc_operation(work, member);
    if ((magic == CGROUP_SUPER_MAGIC || magic == CGROUP2_SUPER_MAGIC) &&
        work->record.detail.file.access & PK_ACCESS_WRITE)
        return PK_OP_CGROUP;
    return PK_OP_NONE;
}

/* Weighs the prepared open. Its record turns into a PK_OPERATION if that is what it is. */
PK_INLINE void open_weigh(struct work *work, const struct pk_member *member)
{
    __u32 operation = open_operation(work, member);
    __u16 type = work->record.detail.file.mode & S_IFMT;

    if (operation) {
        operation_weigh(work, operation, work->target, 0);
        return;
    }
    /* Folders may be listed, and sandboxes hide a secret by mounting /dev/null on it. */
    if (type == S_IFDIR || type == S_IFCHR)
        return;
    for_each_layer (work) {
        walk_place(work, &work->place, work->inode);
        lift_guarded_path(work, &work->place);
        layer_decide(work, work->record.detail.file.access);
    }
}

PK_INLINE void note_exposure(const struct work *work)
{
    const struct pk_session *session = session_at(work->slot);
    struct pk_session *root = session ? session_at(session->root_slot) : NULL;

    if (root && work->verdict.exposes && !is_denied(work))
        root->exposed = 1;
}

/* Whether an open that no rule matches is worth a record. */
PK_INLINE bool is_activity(const struct work *work)
{
    __u64 magic = inode_magic(work->inode);

    if (record_level(work) == PK_RECORD_EVERYTHING)
        return true;
    if (work->record.type != PK_FILE || (work->record.detail.file.mode & S_IFMT) != S_IFREG ||
        work->record.detail.file.access & PK_ACCESS_EXEC)
        return false;
    return work->record.detail.file.access & PK_ACCESS_WRITE ||
           (magic != PROC_SUPER_MAGIC && magic != SYSFS_MAGIC && magic != CGROUP_SUPER_MAGIC &&
            magic != CGROUP2_SUPER_MAGIC);
}

PK_FUNCTION int open_report(struct work *work, __u64 program)
{
    if (!work)
        return 0;
    note_exposure(work);
    if (!work->verdict.rank && !is_activity(work))
        return 0;
    if (!is_news(work, program, inode_identity(work->inode) + work->record.detail.file.access))
        return 0;
    text_add_path(work, 0, &work->place);
    return emit(work);
}

/* procfs and sysfs ask again for each name too, but no other machine renames their folders. */
PK_INLINE bool may_be_renamed_remotely(const struct work *work)
{
    if (!may_move_unseen(work->place.dentry))
        return false;
    __u64 magic = inode_magic(work->inode);

    return magic != PROC_SUPER_MAGIC && magic != SYSFS_MAGIC && magic != CGROUP2_SUPER_MAGIC;
}

/* Lets later opens with this hash pass unjudged, if this one needs no further record or grant. */
PK_FUNCTION int open_remember(const struct work *work, __u64 hash)
{
    if (PK_COMPAT && work && !work->verdict.rank && work->record.type == PK_FILE &&
        work->record.detail.file.access & PK_ACCESS_READ)
        reader_note(work);
    if (work && work->epoch && work->verdict.outcome < PK_ALERTED && work->record.type == PK_FILE &&
        !work->verdict.grant && !work->target && record_level(work) != PK_RECORD_EVERYTHING &&
        (work->record.detail.file.mode & S_IFMT) != S_IFCHR && !may_be_renamed_remotely(work))
        memo_put(hash);
    return 0;
}
