/* Requests from the collector and the fanotify responder. Each runs in its caller's context. */
#pragma once

#include "hooks/attach.h"
#include "hooks/control_link.h"
#include "lib/syscall.h"

/* Returns the task that connected the socket, or 0. The socket pins the pid against reuse. */
PK_FUNCTION __u64 socket_peer(int fd)
{
    __u64 file = current_file(fd);

    if (inode_magic(KPOINTER(file, file, f_inode)) != SOCKFS_MAGIC)
        return 0;
    __u64 sock = KPOINTER(socket, KPOINTER(file, file, private_data), sk);
    __u64 task = task_of_pid(KPOINTER(sock, sock, sk_peer_pid));

    return task && !(KREAD(task_struct, task, flags) & PF_EXITING) ? task : 0;
}

/* The collector also launches the start-up proof, and must keep its wider shield then. */
PK_INLINE int shield(__u64 task, __u8 kind)
{
    __u64 leader = task_leader(task);

    if (PK_COMPAT || shield_of(leader) >= kind)
        return 0;
    return bpf_map_update_elem(&shielded, &leader, &kind, BPF_ANY) ? EUSERS : 0;
}

PK_INLINE int request_register(struct pk_request *request)
{
    __u64 task = bpf_get_current_task();
    __u64 namespace = KPOINTER(nsproxy, KPOINTER(task_struct, task, nsproxy), mnt_ns);

    request->task = task;
    request->pid_level = KREAD(pid, KPOINTER(task_struct, task, thread_pid), level);
    request->mount_namespace = KREAD(mnt_namespace, namespace, ns.inum);
    return shield(task, SHIELD_COLLECTOR);
}

PK_INLINE int request_peer(struct pk_request *request)
{
    __u64 task = socket_peer(request->fd);
    const struct pk_member *member = member_of(task);
    __u64 net = KPOINTER(nsproxy, KPOINTER(task_struct, task, nsproxy), net_ns);

    request->pid = task_tid(task);
    request->session = member ? member->session : 0;
    request->slot = member ? member->slot : 0;
    request->net_namespace = KREAD(net, net, ns.inum);
    return task && socket_peer(request->fd) == task ? 0 : ESRCH;
}

/* Moves a member into a new nested session. At every moment it belongs to one of the two. */
PK_INLINE int enrol_nested(struct pk_member *member, struct pk_session *session, __u32 slot)
{
    struct pk_session *parent = session_of(member->session, member->slot);

    if (!parent || session->parent_slot != member->slot)
        return ESRCH;
    __sync_fetch_and_add(&session->tasks, 1);
    member->slot = slot;
    member->session = session->id;
    member->subject = (struct pk_subject){.role = PK_ROLE_AGENT};
    member->flags = PK_MEMBER_LAUNCHING;
    member->stage = 0;
    __sync_fetch_and_add(&parent->tasks, -1);
    return 0;
}

PK_FUNCTION int request_enrol(int fd, __u32 slot)
{
    __u64 task = socket_peer(fd);
    struct pk_session *session = session_at(slot);
    struct pk_member *member = member_of(task);

    if (!task || !session)
        return ESRCH;
    if (KREAD(signal_struct, KPOINTER(task_struct, task, signal), live.counter) != 1)
        return EBUSY;
    if (member)
        return enrol_nested(member, session, slot);
    int failure = 0;

    if (!member_create(task, slot, PK_ROLE_AGENT, PK_MEMBER_LAUNCHING, 0) || !member_number(task))
        failure = ENOSPC;
    else if (socket_peer(fd) != task)
        failure = ESRCH;
    else
        failure = shield(KPOINTER(task_struct, task, real_parent), SHIELD_LAUNCHER);
    if (failure)
        member_remove(task);
    return failure;
}

PK_FUNCTION int request_label(int fd)
{
    __u64 file = current_file(fd);

    if (!file)
        return EBADF;
    return label_from_collector(KPOINTER(file, file, f_inode)) ? 0 : ENOSPC;
}

PK_STEP missing_lift_step(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    struct pk_name *name = &scratch->match.name;

    if (pathname_take_byte(scratch, turn))
        return 0;
    scratch->granted_path.key =
        pk_mix(scratch->granted_path.key, pk_hash_name(&scratch->match.hasher, name));
    lift_add(scratch, PK_GRANT_FOLDER, scratch->granted_path.key, 0);
    name->size = 0;
    return 0;
}

/* Collects the grants for scratch->name below scratch->location, a path that may not exist. */
PK_FUNCTION int missing_lift(struct scratch *scratch)
{
    if (!scratch || !has_grants(scratch))
        return 0;
    lift_find_path(scratch, &scratch->location);
    scratch->match.name.size = 0;
    scratch_loop(scratch, scratch->name_size + 1, missing_lift_step);
    lift_add(scratch, PK_GRANT_FILE, scratch->granted_path.key, 0);
    return 0;
}

PK_INLINE void missing_evaluate(struct scratch *scratch)
{
    scratch->record.detail.file.op = PK_FILE_CREATE;
    scratch->record.detail.file.inode = 0;
    scratch->record.detail.file.mode = S_IFREG;
    for_each_layer (scratch) {
        walk_pathname(scratch, &scratch->location);
        pk_match_collect(&scratch->match);
        missing_lift(scratch);
        layer_decide(scratch, PK_ACCESS_WRITE);
    }
}

/*
 * An agent's hook asks this before a built-in tool runs. An access that no rule denies is recorded
 * later, when it happens. This is inlined because a path walk needs nearly all of the eight call
 * frames that the verifier allows.
 */
PK_INLINE int request_tool_access(int socket, int fd, __u64 missing, __u32 access)
{
    __u64 task = socket_peer(socket), file = current_file(fd);
    const struct pk_member *member = member_of(task);

    if (!task || !file)
        return EBADF;
    if (!member)
        return 0;
    struct scratch *scratch = scratch_for(member, task, PK_FILE);

    if (!scratch)
        return scratch_missing(member->session, member->slot) ? EPERM : 0;
    scratch->subject.role = PK_ROLE_TOOL;
    open_prepare(scratch, file, access);
    if (access & PK_ACCESS_DELETE)
        scratch->record.detail.file.op = PK_FILE_DELETE;
    name_read(scratch, missing, true);
    if (scratch->name_size)
        missing_evaluate(scratch);
    else
        open_evaluate(scratch, member);
    bool denied = is_denied(scratch);

    if (scratch->verdict.outcome >= PK_WOULD_DENY || scratch->verdict.grant) {
        if (scratch->name_size)
            text_add_pathname(scratch, 0, &scratch->location);
        else
            text_add_path(scratch, 0, &scratch->location);
        emit(scratch);
    }
    scratch_release(scratch);
    return denied ? EPERM : 0;
}

#if PK_COMPAT

/* fanotify does not report an open's flags, so they are read from the waiting task's registers. */
PK_INLINE __u8 access_asked(__u64 task, enum call call)
{
    switch (call) {
    case CALL_OPEN:
        return open_access(task_argument(task, 1) & ~OPEN_FOR_EXEC);
    case CALL_OPENAT:
        return open_access(task_argument(task, 2) & ~OPEN_FOR_EXEC);
    case CALL_CREAT:
        return PK_ACCESS_WRITE;
    case CALL_EXEC:
        return PK_ACCESS_READ | PK_ACCESS_EXEC;
    default:
        return PK_ACCESS_READ | PK_ACCESS_WRITE;
    }
}

PK_INLINE int request_check_open(int fd, __u32 tid)
{
    const __u64 *indexed = bpf_map_lookup_elem(&threads, &tid);
    __u64 task = indexed ? *indexed : 0;
    const struct pk_member *member = member_of(task);

    if (!member || member->exited || member->tid != tid)
        return 0;
    struct scratch *scratch = scratch_for(member, task, PK_FILE);

    if (!scratch)
        return scratch_missing(member->session, member->slot) ? EPERM : 0;
    enum call call = task_call(task);
    __u64 file = current_file(fd);

    open_prepare(scratch, file, access_asked(task, call));
    bool inner = is_inner_open(file, scratch->location.mount);

    if (inner)
        scratch->location.mount = 0;
    open_evaluate(scratch, member);
    bool denied = is_denied(scratch);
    bool created = denied && open_has_created(scratch, file);

    /* An allowed open is recorded on return, but exec and io_uring have no such return. */
    if (denied || (scratch->verdict.rank && (call == CALL_OTHER || call == CALL_EXEC)))
        open_report(scratch, member->program);
    scratch_release(scratch);
    /* EEXIST is also a denial, and tells the responder to remove the file that was created. */
    return created ? EEXIST : denied ? EPERM : 0;
}

#endif

SEC("syscall")
int on_request(struct pk_request *request)
{
    switch (request->type) {
    case PK_REQUEST_REGISTER:
        return request_register(request);
    case PK_REQUEST_PEER:
        return request_peer(request);
    case PK_REQUEST_ENROL:
        return request_enrol(request->fd, request->slot);
    case PK_REQUEST_LABEL:
        return request_label(request->fd);
    case PK_REQUEST_ROOT:
        return request_root(request->fd);
    case PK_REQUEST_MOVE:
    case PK_REQUEST_RELEASE:
        return request_transfer(request->holding, request->anchor, request->slot,
                                request->type == PK_REQUEST_RELEASE);
    case PK_REQUEST_CGROUP:
        return request_cgroup(request);
    case PK_REQUEST_BIRTH:
        request->birth = KREAD(task_struct, task_leader(folder_task(request->fd)), start_boottime);
        return 0;
    case PK_REQUEST_JOIN:
        return request_join(request->fd, request->slot, request->flags);
    case PK_REQUEST_DESCRIBE:
        return request_describe(request);
    case PK_REQUEST_RESUME:
        return request_resume(request->fd);
    case PK_REQUEST_TOOL_ACCESS:
        return request_tool_access(request->fd, request->script_fd, request->args, request->flags);
    case PK_REQUEST_STEP:
        return request_step(request->fd, request->script_fd, request->args, request->slot);
    case PK_REQUEST_PENDING:
        return !PK_COMPAT && changes_are_pending() ? EBUSY : 0;
#if PK_COMPAT
    case PK_REQUEST_EXPOSURE:
        return request_exposure(request->fd, request->slot);
    case PK_REQUEST_CHECK_OPEN:
        return request_check_open(request->fd, request->pid);
#endif
    default:
        return EINVAL;
    }
}
