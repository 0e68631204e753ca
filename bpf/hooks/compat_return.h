/*
 * compat: inspects a member's system call as it returns. File events are recorded here. This is
 * also the last line of defence: if an open or a connect should have been denied, the caller is
 * killed.
 */
#pragma once

#include "hooks/compat_change.h"
#include "lib/server.h"
#include "lib/syscall.h"
#include "lib/untracked.h"
#include "net/destination.h"

/* Before Linux 6.5, overlayfs hides its inner open from fanotify. Returns that file, or 0. */
PK_INLINE __u64 hidden_real_file(const struct scratch *scratch, __u64 file)
{
    __u64 real = KPOINTER(file, file, private_data);

    return inode_magic(scratch->inode) == OVERLAYFS_SUPER_MAGIC &&
                   KPOINTER(file, real, f_path.dentry) == scratch->location.dentry
               ? real
               : 0;
}

PK_INLINE void evaluate_opened(struct scratch *scratch, const struct pk_member *member)
{
    /* The label may be stale, for the reason given in change_walk(). */
    scratch->names_only = KREAD(inode, scratch->inode, i_generation) == 0;
    open_evaluate(scratch, member);
}

PK_INLINE int opened(struct scratch *scratch, const struct pk_member *member, __u64 file,
                     __u8 access, __u64 hash)
{
    open_prepare(scratch, file, access);
    __u64 real = hidden_real_file(scratch, file);

    if (real) {
        open_prepare(scratch, real, access);
        evaluate_opened(scratch, member);
        open_prepare(scratch, file, access);
    }
    evaluate_opened(scratch, member);
    if (scratch->record.type == PK_FILE && KREAD(file, file, f_mode) & FMODE_CREATED)
        scratch->record.detail.file.op = PK_FILE_CREATE;
    if (scratch->record.type == PK_FILE ||
        scratch->record.detail.operation.op == PK_OP_PROCESS_MEMORY)
        verdict_kill(scratch);
    else
        verdict_unheld(scratch);
    open_report(scratch, member->program);
    open_remember(scratch, hash);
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

    /* Without a scratch area there is no verdict. The file may be guarded, so kill the caller. */
    if (!cache_has(hash) && EVALUATE(member, PK_FILE, opened(scratch, member, file, access, hash)))
        bpf_send_signal(SIGKILL);
}

PK_INLINE __u64 argument_sock(__u64 task)
{
    return KPOINTER(socket, KPOINTER(file, current_file((int)task_argument(task, 0)), private_data),
                    sk);
}

PK_INLINE int connected(struct scratch *scratch, const struct pk_member *member, __u64 sock)
{
    enum server_kind server = server_listed(scratch, member, sock);

    if (!unix_prepare(scratch, KPOINTER(unix_sock, sock, peer)))
        return 0;
    server_evaluate(scratch, server);
    verdict_kill(scratch);
    unix_report(scratch, member->program);
    return 0;
}

PK_INLINE bool is_traced_call(enum call call)
{
    return call != CALL_OTHER && call != CALL_EXEC && call <= CALL_TRUNCATE;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs *registers, long result)
{
    __u32 number = registers->CALL_NUMBER_FIELD & ~X32_SYSCALL_BIT;

    if (current_is_untracked())
        bpf_send_signal(SIGKILL);
    /* This runs for every system call on the host, so it returns as early as it can. */
    if (result < 0 || (!is_traced_call(call_64(number)) && !is_traced_call(call_32(number))))
        return 0;
    __u64 task = bpf_get_current_task();

    /* On x86-64, fstat and lseek have the numbers of the 32-bit open and creat. */
    if (!is_traced_call(call_64(number)) && !is_32_bit_call(task))
        return 0;
    const struct pk_member *member = member_of(task);
    enum call call = member ? task_call(task) : CALL_OTHER;

    if (!member || !is_traced_call(call))
        return 0;
    if (member->flags & PK_MEMBER_KILL_PENDING)
        bpf_send_signal(SIGKILL);
    if (call <= CALL_OPEN_OPAQUE) {
        after_open(member, (int)result);
    } else if (call == CALL_LISTEN) {
        __u64 sock = argument_sock(task);

        record_listen(member, sock);
        if (KREAD(sock, sock, __sk_common.skc_family) == AF_UNIX)
            EVALUATE(member, PK_UNIX, served_add(scratch, sock));
    } else if (call == CALL_CONNECT) {
        __u64 sock = argument_sock(task);

        if (KREAD(sock, sock, __sk_common.skc_family) == AF_UNIX &&
            EVALUATE(member, PK_UNIX, connected(scratch, member, sock)))
            bpf_send_signal(SIGKILL);
    } else {
        after_change(member, call);
    }
    return 0;
}
