/*
 * The collector's requests about tasks that are running. Each names its task by a descriptor of a
 * folder in /proc, which holds the struct pid, so a reused number cannot mislead.
 */
#pragma once

#include "hooks/arrival.h"
#include "hooks/exec.h"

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

PK_FUNCTION __u64 watching_lobby(__u64 cgroup)
{
    struct placement place = {.cgroup = cgroup};

    placement_match(&place);
    return place.spared ? 0 : place.session;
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
    request->lobby = watching_lobby(task_cgroup(task));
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
    member->image = model->image;
}

/* Gives the process's program to one of its other threads. */
PK_FUNCTION int thread_settle(__u64 task)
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
        thread_settle(task);
        return member->slot == slot ? EEXIST : EBUSY;
    }
    if (flags & PK_JOIN_NEVER)
        return ENOENT;
    if (flags & PK_JOIN_BY_CGROUP) {
        int result = arrive(task);

        if (result == ARRIVAL_UNWATCHED)
            return ENOENT;
        failure = result == ARRIVAL_NO_ROOM ? ENOSPC : 0;
    } else if (is_untouchable(task)) {
        return EPERM;
    } else if (!(flags & PK_JOIN_FIRST) && !descends_from(task, slot)) {
        return ENOENT;
    } else if (!newcomer_add(task, slot, 0)) {
        failure = ENOSPC;
    }
    /* One that began to exit meanwhile may have passed the hooks that would remove it. */
    if (!failure && folder_task(fd) != task)
        failure = ESRCH;
    if (failure)
        member_release(task);
    else
        thread_settle(task);
    return failure;
}

struct transfer {
    __u64 anchor;
    __u64 lobby;
    __u32 slot;
    __u32 release;
};

/* The member may be running. pk_session.twin covers a hook that reads it half changed. */
PK_FUNCTION int member_move(__u64 task, __u32 slot)
{
    struct pk_member *member = member_of(task);
    struct pk_session *from = member ? session_at(member->slot) : NULL;
    struct pk_session *to = session_at(slot);

    if (!from || !to ||
        __sync_val_compare_and_swap(&member->census, PK_CENSUS_COUNTED, PK_CENSUS_MOVING) !=
            PK_CENSUS_COUNTED)
        return 0;
    __sync_fetch_and_add(&to->tasks, 1);
    __sync_fetch_and_add(&to->held, 1);
    member->slot = member->account_slot = slot;
    member->session = member->account = to->id;
    __sync_fetch_and_add(&from->tasks, -1);
    __sync_fetch_and_add(&from->held, -1);
    if (__sync_val_compare_and_swap(&member->census, PK_CENSUS_MOVING, PK_CENSUS_COUNTED) !=
        PK_CENSUS_MOVING)
        __sync_fetch_and_add(&to->tasks, -1);
    return 0;
}

static long transfer_step(void *map, const __u64 *task, const struct pk_member *member,
                          const struct transfer *transfer)
{
    if (member->session != transfer->lobby || member->anchor != transfer->anchor)
        return 0;
    if (transfer->release)
        member_release(*task);
    else
        member_move(*task, transfer->slot);
    return 0;
}

PK_FUNCTION int request_transfer(__u64 lobby, __u64 anchor, __u32 slot, __u32 release)
{
    struct transfer transfer = {anchor, lobby, slot, release};

    bpf_for_each_map_elem(&members, transfer_step, &transfer, 0);
    return 0;
}

/*
 * Gives the member the role that it would have had, had its session seen it start. That is worked
 * out on a copy, since the member may be running.
 */
PK_FUNCTION int member_derive(struct work *work, struct pk_member *member, __u32 first)
{
    if (!work || !member)
        return 0;
    const struct pk_member *parent = member_of(task_parent(work->task));
    bool may_be_agent = !member->image || member->subject.role == PK_ROLE_AGENT;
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
        forked = parent->subject.role == PK_ROLE_AGENT && launch_hash(work) == parent->launch;
    }
    if (!forked)
        member_become(work, &copy);
    copy.image = pk_mix(bpf_ktime_get_boot_ns(), work->task) | 1;
    member_take_program(member, &copy);
    work->subject = copy.subject;
    return 0;
}

PK_FUNCTION int program_find(struct work *work, __u64 file)
{
    if (work)
        program_of_file(work, file);
    return 0;
}

/* As an exec would, from what the collector has read in /proc. */
PK_INLINE void describe(struct work *work, const struct pk_request *request)
{
    __u64 file = KPOINTER(mm_struct, KPOINTER(task_struct, work->task, mm), exe_file);
    __u64 script = current_file(request->script_fd);

    place_set(&work->place, file_path(file));
    place_set(&work->new_place, task_folder(work->task));
    work->inode = KPOINTER(file, file, f_inode);
    work->record.detail.exec.inode = KREAD(inode, work->inode, i_ino);
    if (KREAD(inode, work->inode, i_nlink) == 0)
        work->record.flags |= PK_FLAG_MEMORY;
    text_add_path(work, 0, &work->place);
    if (!request->args_size || !text_add_bytes(work, 1, request->args, request->args_size, true))
        work->record.flags |= PK_FLAG_UNREADABLE;
    text_add_path(work, 2, &work->new_place);
    if (request->script) {
        name_read(work, request->script, true);
        text_add_bytes(work, 3, address_of(work->name), work->name_size, false);
        work->program = (struct pk_program){0};
    }
    if (script || !request->script)
        program_find(work, script ?: file);
    if (!request->script && read_node_script(work))
        work->program.identity = 0;
    if (!work->program.identity || request->script)
        program_add_spelled(work);
    program_add_argument(work);
    work->inode = KPOINTER(file, file, f_inode);
}

PK_INLINE int request_describe(const struct pk_request *request)
{
    __u64 task = folder_task(request->fd);
    struct pk_member *member = member_of(task);

    if (!task || !member || member->slot != request->slot)
        return ESRCH;
    struct work *work = work_for(member, task, PK_EXEC);

    if (!work)
        return EAGAIN;
    describe(work, request);
    member_derive(work, member, request->flags & PK_JOIN_FIRST);
    if (member->halt != PK_HALT_EXEC || record_level(work) == PK_RECORD_VIOLATIONS)
        work->record.flags |= PK_FLAG_CONTEXT;
    emit(work);
    work_release(work);
    return 0;
}

/* The caller wakes the task if this gives 0. */
PK_INLINE int request_resume(int fd)
{
    struct pk_member *member = member_of(folder_task(fd));

    if (!member || !member->halt)
        return ESRCH;
    member->halt = PK_HALT_NONE;
    return 0;
}
