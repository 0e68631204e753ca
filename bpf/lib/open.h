/* Evaluates the open of a file, for both engines. */
#pragma once

#include "lib/operation.h"
#include "lib/walk.h"

/*
 * compat: remembers who recently read each unguarded file. compat learns of a new link only from a
 * scan, and uses this to report the reads that happened before that scan.
 */
struct reader {
    struct pk_actor actor;
    struct pk_subject subject;
};

LRU_MAP(readers, struct reader, PK_COMPAT ? PK_READERS_MAX : 1);

/* If the inode has no generation, its address tells it from an earlier one with the same number. */
PK_INLINE __u64 reader_key(__u64 inode, __u64 session)
{
    __u64 number = KREAD(inode, inode, i_ino), generation = KREAD(inode, inode, i_generation);

    return pk_mix(pk_mix(number, generation ?: inode), KPOINTER(inode, inode, i_sb) + session);
}

PK_FUNCTION int reader_note(const struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 key = reader_key(scratch->inode, scratch->session);
    struct reader reader = {scratch->record.actor, scratch->subject};

    describe_actor(&reader.actor, scratch->task);
    bpf_map_update_elem(&readers, &key, &reader, BPF_ANY);
    return 0;
}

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

/* An open's cache key. It omits the path above the folder, as a change there advances the epoch. */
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

/* Whether overlayfs is opening an underlying file for an open that was already evaluated. */
PK_INLINE bool is_inner_open(__u64 file, __u64 mount)
{
    return KREAD(file, file, f_mode) & FMODE_NOACCOUNT ||
           KPOINTER(mount, mount, mnt_ns) == MNT_NS_INTERNAL;
}

PK_FUNCTION int open_prepare(struct scratch *scratch, __u64 file, __u32 access)
{
    if (!scratch)
        return 0;
    location_set(&scratch->location, file_path(file));
    scratch->inode = KPOINTER(file, file, f_inode);
    scratch->record.detail.file.op = PK_FILE_OPEN;
    scratch->record.detail.file.access = access;
    scratch->record.detail.file.inode = KREAD(inode, scratch->inode, i_ino);
    scratch->record.detail.file.mode = KREAD(inode, scratch->inode, i_mode);
    /* Before Linux 6.7, overlayfs opens the real inode under the overlay's path. */
    if (bpf_core_field_exists(((struct dentry *)0)->d_u) &&
        KPOINTER(dentry, scratch->location.dentry, d_inode) != scratch->inode) {
        __u64 alias = KPOINTER(inode, scratch->inode, i_dentry.first);

        if (alias)
            scratch->location = (struct location){.dentry = alias - KOFFSET(dentry, d_u)};
    }
    return 0;
}

/*
 * compat: returns whether the open that scratch->task is blocked in has created `file`, and if so
 * marks the record as a creation. A look-up sets nameidata.inode to a file that it finds, but
 * leaves it at the parent folder for a file that it creates.
 */
PK_INLINE bool open_has_created(struct scratch *scratch, __u64 file)
{
    __u64 lookup = task_lookup(scratch->task), dentry = KPOINTER(file, file, f_path.dentry);

    if (scratch->record.type != PK_FILE || KPOINTER(nameidata, lookup, path.dentry) != dentry ||
        KPOINTER(nameidata, lookup, inode) !=
            KPOINTER(dentry, KPOINTER(dentry, dentry, d_parent), d_inode) ||
        KPOINTER(nameidata, lookup, inode) == scratch->inode)
        return false;
    scratch->record.detail.file.op = PK_FILE_CREATE;
    return true;
}

/* Returns the task that a procfs inode belongs to, or 0. */
PK_INLINE __u64 proc_task(__u64 inode)
{
    return task_of_pid(KPOINTER(proc_inode, inode - KOFFSET(proc_inode, vfs_inode), pid));
}

PK_INLINE __u32 proc_operation(struct scratch *scratch, const struct pk_member *member)
{
    __u64 task = scratch->target = proc_task(scratch->inode);

    if (!task)
        return PK_OP_NONE;
    if (dentry_is(scratch->location.dentry, "mem") ||
        dentry_is(scratch->location.dentry, "environ"))
        return reach_operation(member, task);
    if (scratch->record.detail.file.access & PK_ACCESS_WRITE && is_shielded(task))
        return PK_OP_PICKET_PROCESS;
    return PK_OP_NONE;
}

#define DEVICE(major, minor) ((major) << 20 | (minor))

PK_INLINE __u32 device_operation(struct scratch *scratch)
{
    const __u32 scsi_generic = 21, tunnel = DEVICE(10, 200);
    __u32 device = KREAD(inode, scratch->inode, i_rdev);

    if (device >> 20 == scsi_generic)
        return PK_OP_RAW_DISK;
    /* In a nested user namespace, a TUN device can only join the session's own network. */
    if (device == tunnel && has_host_rights(scratch->task))
        return PK_OP_RAW_NETWORK;
    return PK_OP_NONE;
}

/* Sets scratch->target. Returns PK_OP_NONE if the open amounts to no operation. */
PK_FUNCTION __u32 open_operation(struct scratch *scratch, const struct pk_member *member)
{
    if (!scratch || !member)
        return PK_OP_NONE;
    __u16 type = scratch->record.detail.file.mode & S_IFMT;
    __u64 magic = inode_magic(scratch->inode);

    scratch->target = 0;
    if (type == S_IFBLK)
        return PK_OP_RAW_DISK;
    /* The file was opened by handle and its folder is not cached, so its path is unknown. */
    if (type == S_IFREG && KREAD(dentry, scratch->location.dentry, d_flags) & DCACHE_DISCONNECTED)
        return PK_OP_RAW_DISK;
    if (type == S_IFCHR)
        return device_operation(scratch);
    if (type == S_IFREG && magic == PROC_SUPER_MAGIC)
        return proc_operation(scratch, member);
    if ((magic == CGROUP_SUPER_MAGIC || magic == CGROUP2_SUPER_MAGIC) &&
        scratch->record.detail.file.access & PK_ACCESS_WRITE)
        return PK_OP_CGROUP;
    return PK_OP_NONE;
}

/* Call after open_prepare(). If the open amounts to an operation, the record changes its type. */
PK_INLINE void open_evaluate(struct scratch *scratch, const struct pk_member *member)
{
    __u32 operation = open_operation(scratch, member);
    __u16 type = scratch->record.detail.file.mode & S_IFMT;

    if (operation) {
        operation_evaluate(scratch, operation, scratch->target, 0);
        return;
    }
    /*
     * Listing a folder is always allowed. So is opening a character device, because sandboxes hide
     * a secret by mounting /dev/null on it.
     */
    if (type == S_IFDIR || type == S_IFCHR)
        return;
    for_each_layer (scratch) {
        walk_location(scratch, &scratch->location, scratch->inode);
        lift_guarded_path(scratch, &scratch->location);
        layer_decide(scratch, scratch->record.detail.file.access);
    }
}

PK_INLINE void note_exposure(const struct scratch *scratch)
{
    const struct pk_session *session = session_at(scratch->slot);
    struct pk_session *root = session ? session_at(session->root_slot) : NULL;

    if (root && scratch->verdict.exposes && !is_denied(scratch))
        root->exposed = 1;
}

/* Whether to record an open that no rule matches. */
PK_INLINE bool is_activity(const struct scratch *scratch)
{
    __u64 magic = inode_magic(scratch->inode);

    if (record_level(scratch) == PK_RECORD_EVERYTHING)
        return true;
    if (scratch->record.type != PK_FILE || (scratch->record.detail.file.mode & S_IFMT) != S_IFREG ||
        scratch->record.detail.file.access & PK_ACCESS_EXEC)
        return false;
    return scratch->record.detail.file.access & PK_ACCESS_WRITE ||
           (magic != PROC_SUPER_MAGIC && magic != SYSFS_MAGIC && magic != CGROUP_SUPER_MAGIC &&
            magic != CGROUP2_SUPER_MAGIC);
}

PK_FUNCTION int open_report(struct scratch *scratch, __u64 program)
{
    if (!scratch)
        return 0;
    note_exposure(scratch);
    if (!scratch->verdict.rank && !is_activity(scratch))
        return 0;
    if (!should_record(scratch, program,
                       inode_identity(scratch->inode) + scratch->record.detail.file.access))
        return 0;
    text_add_path(scratch, 0, &scratch->location);
    return emit(scratch);
}

/* procfs, sysfs and cgroupfs also revalidate dentries, but no other host can rename in them. */
PK_INLINE bool may_be_renamed_remotely(const struct scratch *scratch)
{
    if (!may_move_unseen(scratch->location.dentry))
        return false;
    __u64 magic = inode_magic(scratch->inode);

    return magic != PROC_SUPER_MAGIC && magic != SYSFS_MAGIC && magic != CGROUP2_SUPER_MAGIC;
}

/* Caches an open that would need no new record or grant. compat also remembers who read it. */
PK_FUNCTION int open_remember(const struct scratch *scratch, __u64 hash)
{
    if (PK_COMPAT && scratch && !scratch->verdict.rank && scratch->record.type == PK_FILE &&
        scratch->record.detail.file.access & PK_ACCESS_READ)
        reader_note(scratch);
    if (scratch && scratch->epoch && scratch->verdict.outcome < PK_ALERTED &&
        scratch->record.type == PK_FILE && !scratch->verdict.grant && !scratch->target &&
        record_level(scratch) != PK_RECORD_EVERYTHING &&
        (scratch->record.detail.file.mode & S_IFMT) != S_IFCHR && !may_be_renamed_remotely(scratch))
        cache_put(hash);
    return 0;
}
