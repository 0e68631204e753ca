/*
 * Opens and connects that failed before any hook was asked, as under Landlock or for a file that a
 * sandbox hides. Only the name that the process spelled is left, so this records and never judges.
 * The program is attached only while some session asks for it.
 */
#pragma once

#include "lib/syscall.h"
#include "lib/unix.h"

#ifdef __TARGET_ARCH_arm64
#define O_DIRECTORY 040000
#else
#define O_DIRECTORY 0200000
#endif

/* These put the name in w->name and its folder in w->place, and give the access, or 0. */
PK_INLINE __u8 attempted_open(struct work *work, enum call call)
{
    bool has_folder = call == CALL_OPENAT || call == CALL_OPEN_OPAQUE;
    int folder = has_folder ? (int)task_argument(work->task, 0) : AT_FDCWD;
    __u64 flags = call == CALL_CREAT ? O_WRONLY : task_argument(work->task, 1 + has_folder);

    if (call == CALL_OPEN_OPAQUE)
        bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
    place_set(&work->place,
              folder == AT_FDCWD ? current_folder() : file_path(current_file(folder)));
    name_read(work, task_argument(work->task, has_folder), true);
    return flags & (O_PATH | O_DIRECTORY) ? 0 : open_access(flags & (O_ACCMODE | O_TRUNC));
}

PK_INLINE __u8 attempted_connect(struct work *work)
{
    __u64 address = task_argument(work->task, 1);
    __u32 size = (__u32)task_argument(work->task, 2) - SUN_PATH;
    __u16 family;

    bpf_probe_read_user(&family, sizeof(family), (void *)address);
    place_set(&work->place, current_folder());
    name_read(work, address + SUN_PATH, true);
    if (work->name_size > size)
        work->name_size = size;
    /* With no server, it may have been one of the session's own. */
    work->question.own_server = 1;
    return family == AF_UNIX ? PK_ACCESS_CONNECT : 0;
}

PK_STEP attempt_hash_step(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    __u64 word = ((__u64 *)work->name)[pk_index(turn, PK_PATH_MAX / sizeof(word))];
    __u64 left = work->name_size - turn * sizeof(word);

    work->hash = pk_mix(work->hash, left < sizeof(word) ? word << 8 * (sizeof(word) - left) : word);
    return 0;
}

/* Of all that decides whether an attempt is recorded. Builds miss the same names over and over. */
PK_INLINE __u64 attempt_hash(struct work *work, const struct pk_member *member, __u8 access)
{
    work->hash = pk_mix(pk_mix(epoch_hash(), member->session), member->program);
    work->hash = pk_mix(work->hash, member->subject.role << 8 | access);
    if (work->name[0] != '/')
        work->hash =
            pk_mix(work->hash ^ inode_identity(KPOINTER(dentry, work->place.dentry, d_inode)),
                   work->place.mount);
    work_loop(work, (work->name_size + sizeof(__u64) - 1) / sizeof(__u64), attempt_hash_step);
    return work->hash;
}

PK_INLINE int attempt_report(struct work *work, const struct pk_member *member, enum call call,
                             int error)
{
    __u8 access = call == CALL_CONNECT ? attempted_connect(work) : attempted_open(work, call);

    if (!access || !work->name_size)
        return 0;
    __u64 hash = attempt_hash(work, member, access);

    if (memo_has(hash))
        return 0;
    for_each_layer (work) {
        walk_spelled(work, &work->place);
        pk_match_collect(&work->match);
        layer_decide(work, access);
    }
    if (work->verdict.outcome < PK_ALERTED ||
        work->verdict.flags & (PK_FLAG_QUIET | PK_FLAG_BOUND)) {
        memo_put(hash);
        return 0;
    }
    work->verdict.outcome = PK_RECORDED;
    work->verdict.flags = PK_FLAG_CLAIMED;
    work->record.detail.attempt.access = access;
    work->record.detail.attempt.error = error;
    text_add_spelled(work, 0, &work->place);
    return emit(work);
}

/* picket's own denials are EPERM, so none is reported twice. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_attempt, struct pt_regs *registers, long result)
{
    if (result != -ENOENT && result != -EACCES && result != -EROFS)
        return 0;
    const struct pk_member *member = current_member();
    const struct pk_session *session = member ? session_of(member->session, member->slot) : NULL;

    if (!session || !session->attempts)
        return 0;
    enum call call = task_call(bpf_get_current_task());

    if ((call >= CALL_OPEN && call <= CALL_OPEN_OPAQUE) || call == CALL_CONNECT)
        JUDGE(member, PK_ATTEMPT, attempt_report(work, member, call, (int)-result));
    return 0;
}
