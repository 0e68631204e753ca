/* Ways for root to get around or under the other hooks. */
#pragma once

#include "hooks/lsm_process.h"

SEC("lsm/bpf")
int BPF_PROG(on_bpf, int command)
{
    return judge_operation(PK_OP_BPF, 0, command);
}

SEC("lsm/kernel_load_data")
int BPF_PROG(on_load_data)
{
    return judge_operation(PK_OP_KERNEL_CODE, 0, 0);
}

enum kernel_read_file_id {
    READING_FIRMWARE = 1,
};

SEC("lsm/kernel_read_file")
int BPF_PROG(on_read_file, struct file *file, int purpose)
{
    /* A driver reads its firmware in whichever task first uses the device. */
    if (purpose == (int)bpf_core_enum_value(enum kernel_read_file_id, READING_FIRMWARE))
        return 0;
    return judge_operation(PK_OP_KERNEL_CODE, 0, 0);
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

/* The kernel asks this before it lets root read or write its memory. */
SEC("lsm/locked_down")
int BPF_PROG(on_lockdown, int reason)
{
    if (IS_REASON(reason, LOCKDOWN_DEV_MEM) || IS_REASON(reason, LOCKDOWN_KEXEC) ||
        IS_REASON(reason, LOCKDOWN_PCI_ACCESS) || IS_REASON(reason, LOCKDOWN_IOPORT) ||
        IS_REASON(reason, LOCKDOWN_MSR) || IS_REASON(reason, LOCKDOWN_ACPI_TABLES) ||
        IS_REASON(reason, LOCKDOWN_KCORE) || IS_REASON(reason, LOCKDOWN_KPROBES) ||
        IS_REASON(reason, LOCKDOWN_TRACEFS))
        return judge_operation(PK_OP_KERNEL_CODE, 0, 0);
    return 0;
}

/* Samples of a whole CPU, or of a tracepoint, hold other processes' stacks and arguments. */
SEC("lsm/perf_event_open")
int on_perf(__u64 *arguments)
{
    const __u64 whole_cpu = 1, tracepoint = 3;
    __u64 type = 0;

    /* The type is the last argument; newer kernels dropped the one before it. */
    bpf_get_func_arg(arguments, bpf_get_func_arg_cnt(arguments) - 1, &type);
    type = (__u32)type;
    return type == whole_cpu || type == tracepoint ? judge_operation(PK_OP_KERNEL_CODE, 0, 0) : 0;
}

PK_INLINE int judge_ioctl(const struct file *file, __u32 command)
{
    const __u32 push_input = 0x5412, console = 0x541c;
    /* These read a filesystem's contents without opening its files. The size bits are left out. */
    const __u16 btrfs_search = 0x9411, btrfs_send = 0x9426;

    if ((command == push_input || command == console) &&
        (file->f_inode->i_mode & S_IFMT) == S_IFCHR)
        return judge_operation(PK_OP_TERMINAL, 0, command);
    if (((__u16)command == btrfs_search || (__u16)command == btrfs_send) &&
        file->f_inode->i_sb->s_magic == BTRFS_SUPER_MAGIC)
        return judge_operation(PK_OP_RAW_DISK, 0, command);
    return 0;
}

SEC("lsm/file_ioctl")
int BPF_PROG(on_ioctl, struct file *file, unsigned int command)
{
    return judge_ioctl(file, command);
}

/* Kernels without this hook send 32-bit calls to the one above. */
SEC("lsm/file_ioctl_compat")
int BPF_PROG(on_ioctl_32, struct file *file, unsigned int command)
{
    return judge_ioctl(file, command);
}
