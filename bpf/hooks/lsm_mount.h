/*
 * lsm: a mount can put any file at a guarded path, and an unmount can remove picket's own files.
 * Inside the session's own mount namespace that affects nobody else, so only changes that would be
 * visible on the host are checked.
 */
#pragma once

#include "hooks/lsm_change.h"

PK_INLINE bool is_in_host_namespace(__u64 mount)
{
    const struct pk_globals *shared = globals_of();

    return !shared ||
           KREAD(mnt_namespace, KPOINTER(mount, mount, mnt_ns), ns.inum) == shared->mount_namespace;
}

/* Walks a mount's peer group to find out whether a mount on it would propagate to the host. */
PK_STEP find_host_peer(__u64 turn, void *context)
{
    __u64 *peer = context;

    if (is_in_host_namespace(peer[0])) {
        peer[2] = 1;
        return 1;
    }
    peer[0] = KPOINTER(mount, peer[0], mnt_share.next) - KOFFSET(mount, mnt_share);
    return peer[0] == peer[1];
}

PK_FUNCTION int reaches_host(__u64 mount)
{
    /* The current peer, the first peer, and the result. */
    __u64 peer[3] = {mount, mount, 0};

    return bpf_loop(PK_DEPTH_MAX, find_host_peer, peer, 0) == PK_DEPTH_MAX || peer[2];
}

PK_INLINE int check_mount(const struct path *path)
{
    if (!current_member() || !reaches_host(path_mount(path)))
        return 0;
    return check_path(PK_FILE_MOUNT, path);
}

LSM_HOOK(sb_mount, on_mount, const char *source, const struct path *path, const char *type,
         unsigned long flags)
{
    const unsigned long remount = 1 << 5, bind = 1 << 12, move = 1 << 13;
    const unsigned long propagation = 1 << 17 | 1 << 18 | 1 << 19 | 1 << 20;
    const unsigned long magic = 0xc0ed0000, magic_mask = 0xffff0000;

    if ((flags & magic_mask) == magic)
        flags &= ~magic_mask;
    /* These flags change only this mount and do not propagate, so its peers do not matter. */
    if ((flags & (remount | bind)) == (remount | bind) ||
        (flags & propagation && !(flags & (remount | bind | move)))) {
        if (!is_in_host_namespace(path_mount(path)))
            return 0;
    }
    return check_mount(path);
}

LSM_HOOK(move_mount, on_move_mount, const struct path *from, const struct path *to)
{
    if (is_in_host_namespace(path_mount(from)) && check_path(PK_FILE_UNMOUNT, from))
        return -EPERM;
    return check_mount(to);
}

LSM_HOOK(sb_umount, on_unmount, struct vfsmount *vfsmount)
{
    __u64 mount = mount_of(address_of(vfsmount));
    struct change change = {.location = {KPOINTER(mount, mount, mnt.mnt_root), mount},
                            .op = PK_FILE_UNMOUNT};

    if (!current_member() || !reaches_host(KPOINTER(mount, mount, mnt_parent)))
        return 0;
    return check_change(&change);
}

LSM_HOOK(sb_pivotroot, on_pivot_root, const struct path *old, const struct path *new)
{
    if (!is_in_host_namespace(path_mount(new)))
        return 0;
    struct change change = {.op = PK_FILE_MOUNT};

    location_set(&change.location, task_root(bpf_get_current_task()));
    return check_change(&change);
}
