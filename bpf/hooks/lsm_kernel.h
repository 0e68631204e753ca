/* lsm: hooks for the ways in which root could bypass the other hooks. */
#pragma once

#include "hooks/lsm_change.h"
#include "hooks/lsm_process.h"

LSM_HOOK(bpf, on_bpf, int command)
{
    return check_operation(PK_OP_BPF, 0, command);
}

LSM_HOOK(kernel_load_data, on_load_data)
{
    return check_operation(PK_OP_KERNEL_CODE, 0, 0);
}

enum kernel_read_file_id {
    READING_FIRMWARE = 1,
};

LSM_HOOK(kernel_read_file, on_read_file, struct file *file, int purpose)
{
    /* A driver reads its firmware in whichever task first uses the device. */
    if (purpose == (int)bpf_core_enum_value(enum kernel_read_file_id, READING_FIRMWARE))
        return 0;
    return check_operation(PK_OP_KERNEL_CODE, 0, 0);
}

enum lockdown_reason {
    LOCKDOWN_DEV_MEM = 1,
    LOCKDOWN_KEXEC,
    LOCKDOWN_PCI_ACCESS,
    LOCKDOWN_IOPORT,
    LOCKDOWN_MSR,
    LOCKDOWN_ACPI_TABLES,
    LOCKDOWN_KCORE,
    LOCKDOWN_KPROBES,
    LOCKDOWN_TRACEFS,
};

#define IS_REASON(reason, name) ((reason) == (int)bpf_core_enum_value(enum lockdown_reason, name))

/* The kernel calls this hook before it lets root read or write kernel memory. */
LSM_HOOK(locked_down, on_lockdown, int reason)
{
    if (IS_REASON(reason, LOCKDOWN_DEV_MEM) || IS_REASON(reason, LOCKDOWN_KEXEC) ||
        IS_REASON(reason, LOCKDOWN_PCI_ACCESS) || IS_REASON(reason, LOCKDOWN_IOPORT) ||
        IS_REASON(reason, LOCKDOWN_MSR) || IS_REASON(reason, LOCKDOWN_ACPI_TABLES) ||
        IS_REASON(reason, LOCKDOWN_KCORE) || IS_REASON(reason, LOCKDOWN_KPROBES) ||
        IS_REASON(reason, LOCKDOWN_TRACEFS))
        return check_operation(PK_OP_KERNEL_CODE, 0, 0);
    return 0;
}

/* Samples of a whole CPU or of a tracepoint contain other processes' stacks and arguments. */
LSM_HOOK(perf_event_open, on_perf)
{
    const __u64 whole_cpu = 1, tracepoint = 3;
    __u64 type = 0;

    /* The type is the last argument; newer kernels dropped the one before it. */
    bpf_get_func_arg(ctx, bpf_get_func_arg_cnt(ctx) - 1, &type);
    type = (__u32)type;
    return type == whole_cpu || type == tracepoint ? check_operation(PK_OP_KERNEL_CODE, 0, 0) : 0;
}

/* Each value is an ioctl's type and number, without the size, which differs for 32-bit callers. */
enum ioctl {
    IOCTL_PUSH_INPUT = 0x5412,
    IOCTL_CONSOLE = 0x541c,
    IOCTL_SET_EXTENDED_FLAGS = 0x5820,
    IOCTL_SET_FLAGS = 0x6602,
    IOCTL_ADD_TUNNEL = 0x89f1,
    IOCTL_BTRFS_SNAPSHOT = 0x9401,
    IOCTL_BTRFS_DESTROY = 0x940f,
    IOCTL_BTRFS_SEARCH = 0x9411,
    IOCTL_BTRFS_SNAPSHOT_2 = 0x9417,
    IOCTL_BTRFS_SEND = 0x9426,
    IOCTL_BTRFS_DESTROY_2 = 0x943f,
};

PK_INLINE __u32 ioctl_operation(const struct inode *inode, __u16 command)
{
    switch (command) {
    case IOCTL_PUSH_INPUT:
    case IOCTL_CONSOLE:
        return (inode->i_mode & S_IFMT) == S_IFCHR ? PK_OP_TERMINAL : PK_OP_NONE;
    case IOCTL_ADD_TUNNEL:
        return inode->i_sb->s_magic == SOCKFS_MAGIC && has_host_rights(bpf_get_current_task())
                   ? PK_OP_RAW_NETWORK
                   : PK_OP_NONE;
    /* These ioctls read, copy or delete whole trees without calling any file hook. */
    case IOCTL_BTRFS_SNAPSHOT:
    case IOCTL_BTRFS_DESTROY:
    case IOCTL_BTRFS_SEARCH:
    case IOCTL_BTRFS_SNAPSHOT_2:
    case IOCTL_BTRFS_SEND:
    case IOCTL_BTRFS_DESTROY_2:
        return inode->i_sb->s_magic == BTRFS_SUPER_MAGIC ? PK_OP_RAW_DISK : PK_OP_NONE;
    default:
        return PK_OP_NONE;
    }
}

PK_INLINE int check_ioctl(const struct file *file, __u32 command)
{
    if ((__u16)command == IOCTL_SET_FLAGS || (__u16)command == IOCTL_SET_EXTENDED_FLAGS)
        return check_path(PK_FILE_ATTRIBUTES, &file->f_path);
    return check_operation(ioctl_operation(file->f_inode, command), 0, command);
}

LSM_HOOK(file_ioctl, on_ioctl, struct file *file, unsigned int command)
{
    return check_ioctl(file, command);
}

/* On kernels without this hook, 32-bit calls go through file_ioctl. */
LSM_HOOK(file_ioctl_compat, on_ioctl_32_optional, struct file *file, unsigned int command)
{
    return check_ioctl(file, command);
}

struct netlink_header {
    __u32 size;
    __u16 type;
    __u16 flags;
};

struct netlink_batch {
    __u64 at;
    __u64 end;
    __u32 on_host;
    __u32 reroutes;
};

PK_STEP netlink_check(__u64 turn, void *context)
{
    const __u16 first_type = 16, new_link = 16, get = 2, create = 0x400;
    struct netlink_batch *batch = context;
    struct netlink_header header = {0};

    bpf_probe_read_kernel(&header, sizeof(header), (void *)batch->at);
    if (batch->at >= batch->end || header.size < sizeof(header))
        return 1;
    /* A new device in another namespace can have its peer or its outer packets in the host's. */
    if (header.type >= first_type && header.type % 4 != get &&
        (batch->on_host || (header.type == new_link && header.flags & create))) {
        batch->reroutes = 1;
        return 1;
    }
    batch->at += (header.size + 3) & ~3U;
    return 0;
}

/* Tunnels, traffic control and packet filters can redirect a packet after picket has allowed it. */
LSM_HOOK(netlink_send, on_netlink, struct sock *sock, struct sk_buff *skb)
{
    const __u16 route = 0, xfrm = 6, netfilter = 12, netlink_family = 16;
    const struct pk_member *member = current_member();
    const struct pk_session *session = member ? session_at(member->slot) : NULL;

    if (!session || !has_host_rights(bpf_get_current_task()))
        return 0;
    struct netlink_batch batch = {.at = KPOINTER(sk_buff, address_of(skb), data)};

    batch.end = batch.at + KREAD(sk_buff, address_of(skb), len);
    batch.on_host = sock->__sk_common.skc_net.net->ns.inum == session->net_namespace;
    if (sock->sk_protocol == route)
        batch.reroutes |= bpf_loop(PK_DEPTH_MAX, netlink_check, &batch, 0) == PK_DEPTH_MAX;
    else
        batch.reroutes =
            batch.on_host && (sock->sk_protocol == xfrm || sock->sk_protocol == netfilter);
    return batch.reroutes ? check_operation(PK_OP_RAW_NETWORK, 0, netlink_family) : 0;
}
