/*
 * compat: what a member's system call has done, seen as it returns. This is the record of files,
 * and the last line of defence: an open or a connect that should have been denied kills the caller.
 */
#pragma once

#include "hooks/compat_change.h"
#include "lib/destination.h"
#include "lib/server.h"
#include "lib/stray.h"
#include "lib/syscall.h"

/*
 * Before Linux 6.5, overlayfs opens the real file under the overlay's own path and hides that from
 * fanotify. This gives such a file, or 0.
 */
PK_INLINE __u64 hidden_real_file(const struct work *work, __u64 file)
{
    __u64 real = KPOINTER(file, file, private_data);

    return inode_magic(work->inode) == OVERLAYFS_SUPER_MAGIC &&
                   KPOINTER(file, real, f_path.dentry) == work->place.dentry
               ? real
               : 0;
}

PK_INLINE void weigh_opened(struct work *work, const struct pk_member *member)
{
    /* No hook removes a dead inode's label here, and such an inode cannot be told from its heir. */
    work->names_only = KREAD(inode, work->inode, i_generation) == 0;
    open_weigh(work, member);
}

PK_INLINE int opened(struct work *work, const struct pk_member *member, __u64 file, __u8 access,
                     __u64 hash)
{
    open_prepare(work, file, access);
    __u64 real = hidden_real_file(work, file);

    if (real) {
        open_prepare(work, real, access);
        weigh_opened(work, member);
        open_prepare(work, file, access);
    }
    weigh_opened(work, member);
    if (work->record.type == PK_FILE && KREAD(file, file, f_mode) & FMODE_CREATED)
        work->record.detail.file.op = PK_FILE_CREATE;
    if (work->record.type == PK_FILE || work->record.detail.operation.op == PK_OP_PROCESS_MEMORY)
        verdict_kill(work);
    else
        verdict_unheld(work);
    open_report(work, member->program);
    open_remember(work, hash);
    return 0;
}

PK_INLINE void after_open(const struct pk_member *member, int fd)
{
    __u64 file = current_file(fd);
    __u32 flags = KREAD(file, file, f_flags);
    __u64 dentry = KPOINTER(file, file, f_path.dentry);
    __u8 access = open_access(flags);

    if (!file || flags & O_PATH)
        return;
    __u64 hash = open_hash(member, KPOINTER(dentry, dentry, d_parent),
                           KPOINTER(file, file, f_path.mnt), KREAD(dentry, dentry, d_name.hash),
                           inode_identity(KPOINTER(file, file, f_inode)), access);

    /* With no work area there is no verdict, and the file may be a guarded one. */
    if (!memo_has(hash) && JUDGE(member, PK_FILE, opened(work, member, file, access, hash)))
        bpf_send_signal(SIGKILL);
}

PK_INLINE __u64 argument_sock(__u64 task)
{
    return KPOINTER(socket, KPOINTER(file, current_file((int)task_argument(task, 0)), private_data),
                    sk);
}

PK_INLINE int connected(struct work *work, const struct pk_member *member, __u64 sock)
{
    enum server_kind server = server_listed(work, member, sock);

    if (!unix_prepare(work, KPOINTER(unix_sock, sock, peer)))
        return 0;
    server_weigh(work, server);
    verdict_kill(work);
    unix_report(work, member->program);
    return 0;
}

PK_INLINE bool is_watched_call(enum call call)
{
    return call != CALL_OTHER && call != CALL_EXEC && call <= CALL_TRUNCATE;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs *registers, long result)
{
    __u32 number = registers->CALL_NUMBER_FIELD & ~X32_SYSCALL_BIT;

    if (current_is_stray())
        bpf_send_signal(SIGKILL);
    /* This runs for every call on the machine, so it leaves as early as it can. */
    if (result < 0 || (!is_watched_call(call_64(number)) && !is_watched_call(call_32(number))))
        return 0;
    __u64 task = bpf_get_current_task();

    /* fstat and lseek have the numbers of a 32-bit open and creat. */
    if (!is_watched_call(call_64(number)) && !is_32_bit_call(task))
        return 0;
    const struct pk_member *member = member_of(task);
    enum call call = member ? task_call(task) : CALL_OTHER;

    if (!member || !is_watched_call(call))
        return 0;
    if (member->flags & PK_MEMBER_DOOMED)
        bpf_send_signal(SIGKILL);
    if (call <= CALL_OPEN_OPAQUE) {
        after_open(member, (int)result);
    } else if (call == CALL_LISTEN) {
        __u64 sock = argument_sock(task);

        record_listen(member, sock);
        if (KREAD(sock, sock, __sk_common.skc_family) == AF_UNIX)
            JUDGE(member, PK_UNIX, served_add(work, sock));
    } else if (call == CALL_CONNECT) {
        __u64 sock = argument_sock(task);

        if (KREAD(sock, sock, __sk_common.skc_family) == AF_UNIX &&
            JUDGE(member, PK_UNIX, connected(work, member, sock)))
            bpf_send_signal(SIGKILL);
    } else {
        after_change(member, call);
    }
    return 0;
}
