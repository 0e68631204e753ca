/* lsm: hooks for what a member may do to picket's processes and to other outsiders. */
#pragma once

#include "hooks/lsm_link.h"
#include "lib/open.h"
#include "lib/syscall.h"

PK_INLINE int check_operation(__u32 operation, __u64 target, __u32 argument)
{
    return operation && operation_denied(operation, target, argument) ? -EPERM : 0;
}

PK_INLINE __u64 task_group(__u64 task)
{
    return KPOINTER(signal_struct, KPOINTER(task_struct, task, signal), pids[PIDTYPE_PGID]);
}

/* Shells and editors signal a whole process group, and the launcher shares its command's. */
PK_INLINE bool is_group_signal(__u64 target)
{
    __u64 task = bpf_get_current_task();
    int pid = (int)task_argument(task, 0);

    return task_group(task) == task_group(target) && task_call(task) == CALL_KILL && pid <= 0 &&
           pid != -1;
}

LSM_HOOK(task_kill, on_signal, struct task_struct *task, void *details, int signal)
{
    __u64 target = address_of(task);

    if (!signal || !current_member() || !is_shielded(target))
        return 0;
    /*
     * Refuse it without a record. The rest of the group still gets the signal, and the launcher
     * exits when its child does.
     */
    if (is_group_signal(target))
        return -EPERM;
    return check_operation(PK_OP_PICKET_PROCESS, target, signal);
}

/* With F_SETOWN and F_SETSIG, a process can have the kernel send any signal later on its behalf. */
LSM_HOOK(file_send_sigiotask, on_io_signal, struct task_struct *task)
{
    return is_shielded(address_of(task)) ? -EPERM : 0;
}

LSM_HOOK(ptrace_access_check, on_trace, struct task_struct *task, unsigned int mode)
{
    const unsigned int attach = 2;
    const struct pk_member *member = current_member();
    __u64 target = address_of(task);

    if (!member)
        return 0;
    if (mode & attach)
        return check_operation(reach_operation(member, target), target, 0);
    if (task_call(bpf_get_current_task()) == CALL_SETNS && is_outsider(member, target))
        return check_operation(PK_OP_NAMESPACE, target, 0);
    /* ps(1) makes this check on every process and tolerates a refusal, so it is not recorded. */
    return is_shielded(target) ? -EPERM : 0;
}

/* Samples contain a task's registers and stack, and for root the kernel skips the ptrace check. */
LSM_HOOK(perf_event_alloc, on_sample, struct perf_event *event)
{
    const struct pk_member *member = current_member();
    __u64 target = KPOINTER(perf_event, address_of(event), hw.target);

    /* A fork copies perf events before the child is a member, so inherited ones are allowed. */
    if (!member || !target || KPOINTER(perf_event, address_of(event), parent))
        return 0;
    return check_operation(reach_operation(member, target), target, 0);
}

/* Links in /proc/PID/fd and /proc/PID/ns lead to objects with no other path, such as pipes. */
LSM_HOOK(inode_follow_link, on_follow_link, struct dentry *dentry, struct inode *inode)
{
    if (inode->i_sb->s_magic != PROC_SUPER_MAGIC)
        return check_link(dentry, inode);
    const struct pk_member *member = current_member();
    __u64 target = member ? proc_task(address_of(inode)) : 0;

    if (!target || !is_outsider(member, target) || task_call(bpf_get_current_task()) == CALL_STAT)
        return 0;
    __u64 folder = address_of(dentry->d_parent);

    if (dentry_is(folder, "ns"))
        return check_operation(PK_OP_NAMESPACE, target, 0);
    if (dentry_is(folder, "fd") || is_shielded(target))
        return check_operation(memory_operation(member, target), target, 0);
    return 0;
}

PK_INLINE int check_starving(const struct task_struct *task)
{
    __u64 target = address_of(task);

    return current_member() && is_shielded(target)
               ? check_operation(PK_OP_PICKET_PROCESS, target, 0)
               : 0;
}

LSM_HOOK(task_setrlimit, on_limit, struct task_struct *task)
{
    return check_starving(task);
}

LSM_HOOK(task_setnice, on_nice, struct task_struct *task)
{
    return check_starving(task);
}

LSM_HOOK(task_setscheduler, on_schedule, struct task_struct *task)
{
    return check_starving(task);
}

LSM_HOOK(task_setioprio, on_io_priority, struct task_struct *task)
{
    return check_starving(task);
}
