/* The collector's requests name a running task by its open folder in /proc, which pins its pid. */
#pragma once

#include "hooks/exec.h"
#include "hooks/join.h"

PK_FUNCTION __u64 folder_task(int fd)
{
    __u64 inode = KPOINTER(file, current_file(fd), f_inode);
    __u64 task = inode_magic(inode) == PROC_SUPER_MAGIC ? proc_task(inode) : 0;

    return task && !(KREAD(task_struct, task, flags) & PF_EXITING) ? task : 0;
}

/* `fd` is the root of the cgroup2 mount. */
PK_INLINE int request_root(int fd)
{
    struct pk_watching *watching = watching_of();
    __u64 inode = KPOINTER(file, current_file(fd), f_inode);
    __u64 cgroup = KPOINTER(kernfs_node, KPOINTER(inode, inode, i_private), priv);

    if (!watching || inode_magic(inode) != CGROUP2_SUPER_MAGIC)
        return EINVAL;
    watching->root_level = KREAD(cgroup, cgroup, level);
    watching->root = cgroup_id(cgroup);
    return 0;
}

PK_FUNCTION __u64 holding_session_of(__u64 cgroup)
{
    struct placement placement = {.cgroup = cgroup};

    placement_match(&placement);
    return placement.spared ? 0 : placement.session;
}

PK_INLINE int request_cgroup(struct pk_request *request)
{
    struct pk_watching *watching = watching_of();
    __u64 task = folder_task(request->fd);

    if (!watching || !task)
        return ESRCH;
    __u64 step = cgroup_at(task_cgroup(task), request->depth);
    const struct pk_member *member = member_of(task);

    request->session = member ? member->session : 0;
    request->holding = holding_session_of(task_cgroup(task));
    request->anchor = request->depth ? cgroup_id(step) : namespace_anchor(task);
    bpf_probe_read_kernel_str(watching->name, sizeof(watching->name), (void *)cgroup_name(step));
    return step || !request->depth ? 0 : ENOENT;
}

PK_INLINE void member_take_program(struct pk_member *member, const struct pk_member *model)
{
    member->subject = model->subject;
    member->program = model->program;
    member->launch = model->launch;
    member->stage = model->stage;
    member->launcher = model->launcher;
    member->step_pid = model->step_pid;
    member->exec_id = model->exec_id;
}

PK_FUNCTION int thread_copy_program(__u64 task)
{
    struct pk_member *member = member_of(task);
    const struct pk_member *leader = member_of(task_leader(task));

    if (member && leader && task != task_leader(task) && member->slot == leader->slot)
        member_take_program(member, leader);
    return 0;
}

PK_INLINE int request_join(int fd, __u32 slot, __u32 flags)
{
    __u64 task = folder_task(fd);
    const struct pk_member *member = member_of(task);
    int failure = 0;

    if (!task)
        return ESRCH;
    if (member) {
        thread_copy_program(task);
        return member->slot == slot ? EEXIST : EBUSY;
    }
    if (flags & PK_JOIN_NEVER)
        return ENOENT;
    if (flags & PK_JOIN_BY_CGROUP) {
        int result = join_by_cgroup(task);

        if (result == JOIN_UNWATCHED)
            return ENOENT;
        failure = result == JOIN_NO_ROOM ? ENOSPC : 0;
    } else if (is_never_enrolled(task)) {
        return EPERM;
    } else if (!(flags & PK_JOIN_FIRST) && !descends_from(task, slot)) {
        return ENOENT;
    } else if (!outsider_enrol(task, slot, 0)) {
        failure = ENOSPC;
    }
    /* If the task began to exit meanwhile, it may have passed the hooks that would remove it. */
    if (!failure && folder_task(fd) != task)
        failure = ESRCH;
    if (failure)
        member_release(task);
    else
        thread_copy_program(task);
    return failure;
}

struct transfer {
    __u64 anchor;
    __u64 holding;
    __u32 slot;
    __u32 release;
};

/* A running member's hook may see the new slot with the old id. pk_session.twin covers that. */
PK_FUNCTION int member_move(__u64 task, __u32 slot)
{
    struct pk_member *member = member_of(task);
    struct pk_session *from = member ? session_at(member->slot) : NULL;
    struct pk_session *to = session_at(slot);

    if (!from || !to ||
        __sync_val_compare_and_swap(&member->count_state, PK_COUNT_RUNNING, PK_COUNT_MOVING) !=
            PK_COUNT_RUNNING)
        return 0;
    __sync_fetch_and_add(&to->tasks, 1);
    __sync_fetch_and_add(&to->held, 1);
    member->slot = member->account_slot = slot;
    member->session = member->account = to->id;
    __sync_fetch_and_add(&from->tasks, -1);
    __sync_fetch_and_add(&from->held, -1);
    if (__sync_val_compare_and_swap(&member->count_state, PK_COUNT_MOVING, PK_COUNT_RUNNING) !=
        PK_COUNT_MOVING)
        __sync_fetch_and_add(&to->tasks, -1);
    return 0;
}

static long transfer_step(void *map, const __u64 *task, const struct pk_member *member,
                          const struct transfer *transfer)
{
    if (member->session != transfer->holding || member->anchor != transfer->anchor)
        return 0;
    if (transfer->release)
        member_release(*task);
    else
        member_move(*task, transfer->slot);
    return 0;
}

PK_FUNCTION int request_transfer(__u64 holding, __u64 anchor, __u32 slot, __u32 release)
{
    struct transfer transfer = {anchor, holding, slot, release};

    bpf_for_each_map_elem(&members, transfer_step, &transfer, 0);
    return 0;
}

/* Sets the role that a member would have had from its start. It may be running, so use a copy. */
PK_FUNCTION int member_derive(struct scratch *scratch, struct pk_member *member, __u32 first)
{
    if (!scratch || !member)
        return 0;
    const struct pk_member *parent = member_of(task_parent(scratch->task));
    bool may_be_agent = !member->exec_id || member->subject.role == PK_ROLE_AGENT;
    struct pk_member copy = {.session = member->session,
                             .slot = member->slot,
                             .pid = member->pid,
                             .subject.role = PK_ROLE_TOOL};
    bool forked = false;

    if (first) {
        copy.subject.role = PK_ROLE_AGENT;
        copy.flags = PK_MEMBER_LAUNCHING;
    } else if (may_be_agent && parent && parent->slot == member->slot) {
        member_take_program(&copy, parent);
        forked = parent->subject.role == PK_ROLE_AGENT && launch_hash(scratch) == parent->launch;
    }
    if (!forked)
        member_become(scratch, &copy);
    copy.exec_id = pk_mix(bpf_ktime_get_boot_ns(), scratch->task) | 1;
    member_take_program(member, &copy);
    scratch->subject = copy.subject;
    return 0;
}

PK_FUNCTION int program_find(struct scratch *scratch, __u64 file)
{
    if (scratch)
        program_of_file(scratch, file);
    return 0;
}

/* Builds the record and program that an exec would have, from what the collector read in /proc. */
PK_INLINE void describe(struct scratch *scratch, const struct pk_request *request)
{
    __u64 file = KPOINTER(mm_struct, KPOINTER(task_struct, scratch->task, mm), exe_file);
    __u64 script = current_file(request->script_fd);

    location_set(&scratch->location, file_path(file));
    location_set(&scratch->new_location, task_folder(scratch->task));
    scratch->inode = KPOINTER(file, file, f_inode);
    scratch->record.detail.exec.inode = KREAD(inode, scratch->inode, i_ino);
    if (KREAD(inode, scratch->inode, i_nlink) == 0)
        scratch->record.flags |= PK_FLAG_MEMORY;
    text_add_path(scratch, 0, &scratch->location);
    if (!request->args_size || !text_add_bytes(scratch, 1, request->args, request->args_size, true))
        scratch->record.flags |= PK_FLAG_UNREADABLE;
    text_add_path(scratch, 2, &scratch->new_location);
    if (request->script) {
        name_read(scratch, request->script, true);
        text_add_bytes(scratch, 3, address_of(scratch->name), scratch->name_size, false);
        scratch->program = (struct pk_program){0};
    }
    if (script || !request->script)
        program_find(scratch, script ?: file);
    if (!request->script && read_node_script(scratch))
        scratch->program.identity = 0;
    if (!scratch->program.identity || request->script)
        program_add_pathname(scratch);
    program_add_argument(scratch);
    scratch->inode = KPOINTER(file, file, f_inode);
}

PK_INLINE int request_describe(const struct pk_request *request)
{
    __u64 task = folder_task(request->fd);
    struct pk_member *member = member_of(task);

    if (!task || !member || member->slot != request->slot)
        return ESRCH;
    struct scratch *scratch = scratch_for(member, task, PK_EXEC);

    if (!scratch)
        return EAGAIN;
    describe(scratch, request);
    member_derive(scratch, member, request->flags & PK_JOIN_FIRST);
    if (member->stop_reason != PK_STOP_EXEC || record_level(scratch) == PK_RECORD_VIOLATIONS)
        scratch->record.flags |= PK_FLAG_CONTEXT;
    emit(scratch);
    scratch_release(scratch);
    return 0;
}

/* If this returns 0, the caller continues the stopped task. */
PK_INLINE int request_resume(int fd)
{
    struct pk_member *member = member_of(folder_task(fd));

    if (!member || !member->stop_reason)
        return ESRCH;
    member->stop_reason = PK_STOP_NONE;
    return 0;
}
