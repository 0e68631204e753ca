/*
 * A container runtime or systemd enters a cgroup, sets it up, and then executes the workload. It
 * stays an outsider until that exec. Outsiders are trusted, so their programs are recognised by
 * name. But a container image can give any program any name, so names are not trusted inside the
 * container's root.
 */
#pragma once

#include "lib/cgroup.h"
#include "lib/location.h"

enum runtime {
    RUNTIME_NONE,
    RUNTIME_OCI,
    RUNTIME_SYSTEMD,
    RUNTIME_EXECUTOR, /* from version 255, systemd runs this to set a unit up */
    RUNTIME_GVISOR,   /* everything that it runs in the cgroup is the sandbox */
};

PK_INLINE __u64 task_program(__u64 task)
{
    return KPOINTER(file, KPOINTER(mm_struct, KPOINTER(task_struct, task, mm), exe_file),
                    f_path.dentry);
}

PK_FUNCTION int runtime_of(__u64 task)
{
    __u64 name[3] = {0};

    bpf_probe_read_kernel_str(name, sizeof(name), KREAD(dentry, task_program(task), d_name.name));
    if (name[0] == WORD("runc") || name[0] == WORD("crun") || name[0] == WORD("youki") ||
        name[0] == WORD("conmon"))
        return RUNTIME_OCI;
    /* runc and crun run from a memfd copy, so that a container cannot overwrite the original. */
    if ((name[0] == WORD("memfd:ru") && name[1] == WORD("nc_clone")) ||
        (name[0] == WORD("memfd:cr") && name[1] == WORD("un_clone")))
        return RUNTIME_OCI;
    if (name[0] == WORD("systemd"))
        return RUNTIME_SYSTEMD;
    if (name[0] == WORD("systemd-") && name[1] == WORD("executor") && !name[2])
        return RUNTIME_EXECUTOR;
    return name[0] == WORD("runsc") ? RUNTIME_GVISOR : RUNTIME_NONE;
}

PK_INLINE __u64 task_parent(__u64 task)
{
    return task_leader(KPOINTER(task_struct, task, real_parent));
}

PK_FUNCTION int is_beside(__u64 task, __u64 other)
{
    return task_cgroup(task) == task_cgroup(other) &&
           KPOINTER(nsproxy, KPOINTER(task_struct, task, nsproxy), mnt_ns) ==
               KPOINTER(nsproxy, KPOINTER(task_struct, other, nsproxy), mnt_ns);
}

/* Whether an outsider's exec in a watched cgroup is part of the runtime's set-up. */
PK_FUNCTION int is_setting_up(__u64 task)
{
    const int helpers_deep_max = 8;
    __u64 top = task, outside = task_parent(task);

    for (int i = 0; i < helpers_deep_max && is_beside(task, outside); i++) {
        top = outside;
        outside = task_parent(top);
    }
    if (KPOINTER(path, task_root(task), dentry) != KPOINTER(path, task_root(outside), dentry))
        return 0;
    int runtime = runtime_of(top);

    /* The task is a helper of the runtime, such as an OCI hook or a PAM helper. */
    if (top != task)
        return runtime != RUNTIME_NONE && runtime != RUNTIME_GVISOR && !member_of(top);
    if (KPOINTER(path, task_root(task), mnt) != KPOINTER(path, task_root(outside), mnt))
        return 0;
    return (runtime == RUNTIME_OCI && runtime_of(outside) == RUNTIME_OCI) ||
           (runtime == RUNTIME_EXECUTOR && runtime_of(outside) == RUNTIME_SYSTEMD);
}
