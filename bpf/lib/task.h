/* Reads the fields of a task, given its address. */
#pragma once

#include "lib/state.h"

PK_INLINE __u64 task_leader(__u64 task)
{
    return KPOINTER(task_struct, task, group_leader);
}

/* Whether the task is in the initial user namespace, where its capabilities apply to the host. */
PK_INLINE bool has_host_rights(__u64 task)
{
    return !KREAD(user_namespace, KPOINTER(cred, KPOINTER(task_struct, task, real_cred), user_ns),
                  level);
}

/* Returns the task whose thread id is this struct pid, or 0. */
PK_INLINE __u64 task_of_pid(__u64 pid)
{
    __u64 link = KPOINTER(pid, pid, tasks[0].first);

    return link ? link - KOFFSET(task_struct, pid_links) : 0;
}

/* The thread id in the collector's pid namespace. */
PK_FUNCTION __u32 task_tid(__u64 task)
{
    const struct pk_globals *shared = globals_of();
    __u64 pid = KPOINTER(task_struct, task, thread_pid);

    if (!shared || KREAD(pid, pid, level) < shared->pid_level)
        return 0;
    return KREAD(pid, pid + (__u64)shared->pid_level * bpf_core_type_size(struct upid),
                 numbers[0].nr);
}

/* The struct file behind a descriptor of the current task, or 0. */
PK_FUNCTION __u64 current_file(int fd)
{
    __u64 table = KPOINTER(files_struct, KPOINTER(task_struct, bpf_get_current_task(), files), fdt);

    if (fd < 0 || (__u32)fd >= KREAD(fdtable, table, max_fds))
        return 0;
    return read_word(KPOINTER(fdtable, table, fd) + (__u64)fd * sizeof(void *));
}

PK_INLINE void actor_set_member(struct pk_actor *actor, const struct pk_member *member)
{
    actor->process.exec_id = member->exec_id;
    actor->process.pid = member->pid;
}

PK_INLINE void describe_parent(struct pk_process *process, __u64 task)
{
    const struct pk_member *member = member_of(task);
    __u64 leader = task_leader(task);

    process->start = KREAD(task_struct, leader, start_boottime);
    process->exec_id = member ? member->exec_id : 0;
    process->pid = member ? member->pid : task_tid(leader);
    process->uid = KREAD(cred, KPOINTER(task_struct, task, real_cred), uid.val);
}

/* Fills in what actor_set_member() does not. */
PK_FUNCTION int describe_actor(struct pk_actor *actor, __u64 task)
{
    __u64 leader = task_leader(task), cred = KPOINTER(task_struct, task, real_cred);

    if (!actor)
        return 0;
    actor->process.start = KREAD(task_struct, leader, start_boottime);
    actor->process.uid = KREAD(cred, cred, uid.val);
    actor->euid = KREAD(cred, cred, euid.val);
    actor->login_uid = bpf_core_field_exists(((struct task_struct *)0)->loginuid)
                           ? KREAD(task_struct, task, loginuid.val)
                           : -1U;
    read_text(actor->name, sizeof(actor->name), leader + KOFFSET(task_struct, comm));
    describe_parent(&actor->parent, KPOINTER(task_struct, task, real_parent));
    return 0;
}
