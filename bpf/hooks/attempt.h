/*
 * Records opens and connects that failed before any hook ran, for example under Landlock or because
 * a sandbox hides the file. Only the pathname that the process passed is available, so nothing is
 * enforced here. The program is attached only while some session asks for it.
 */
#pragma once

#include "lib/syscall.h"
#include "lib/unix.h"

#ifdef __TARGET_ARCH_arm64
#define O_DIRECTORY 040000
#else
#define O_DIRECTORY 0200000
#endif

/* These two put the pathname in scratch->name and ->location. They return the access, or 0. */
PK_INLINE __u8 attempted_open(struct scratch *scratch, enum call call)
{
    bool has_folder = call == CALL_OPENAT || call == CALL_OPEN_OPAQUE;
    int folder = has_folder ? (int)task_argument(scratch->task, 0) : AT_FDCWD;
    __u64 flags = call == CALL_CREAT ? O_WRONLY : task_argument(scratch->task, 1 + has_folder);

    if (call == CALL_OPEN_OPAQUE)
        bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
    location_set(&scratch->location,
                 folder == AT_FDCWD ? current_folder() : file_path(current_file(folder)));
    name_read(scratch, task_argument(scratch->task, has_folder), true);
    return flags & (O_PATH | O_DIRECTORY) ? 0 : open_access(flags & (O_ACCMODE | O_TRUNC));
}

PK_INLINE __u8 attempted_connect(struct scratch *scratch)
{
    __u64 address = task_argument(scratch->task, 1);
    __u32 size = (__u32)task_argument(scratch->task, 2) - SUN_PATH;
    __u16 family;

    bpf_probe_read_user(&family, sizeof(family), (void *)address);
    location_set(&scratch->location, current_folder());
    name_read(scratch, address + SUN_PATH, true);
    if (scratch->name_size > size)
        scratch->name_size = size;
    /* There is no server to identify, so assume that it would have been the session's own. */
    scratch->question.own_server = 1;
    return family == AF_UNIX ? PK_ACCESS_CONNECT : 0;
}

PK_STEP attempt_hash_step(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    __u64 word = ((__u64 *)scratch->name)[pk_index(turn, PK_PATH_MAX / sizeof(word))];
    __u64 left = scratch->name_size - turn * sizeof(word);

    scratch->hash =
        pk_mix(scratch->hash, left < sizeof(word) ? word << 8 * (sizeof(word) - left) : word);
    return 0;
}

/* Builds look for the same missing files over and over, so attempts are cached by this hash. */
PK_INLINE __u64 attempt_hash(struct scratch *scratch, const struct pk_member *member, __u8 access)
{
    scratch->hash = pk_mix(pk_mix(epoch_hash(), member->session), member->program);
    scratch->hash = pk_mix(scratch->hash, member->subject.role << 8 | access);
    if (scratch->name[0] != '/')
        scratch->hash = pk_mix(
            scratch->hash ^ inode_identity(KPOINTER(dentry, scratch->location.dentry, d_inode)),
            scratch->location.mount);
    scratch_loop(scratch, (scratch->name_size + sizeof(__u64) - 1) / sizeof(__u64),
                 attempt_hash_step);
    return scratch->hash;
}

PK_INLINE int attempt_report(struct scratch *scratch, const struct pk_member *member,
                             enum call call, int error)
{
    __u8 access = call == CALL_CONNECT ? attempted_connect(scratch) : attempted_open(scratch, call);

    if (!access || !scratch->name_size)
        return 0;
    __u64 hash = attempt_hash(scratch, member, access);

    if (cache_has(hash))
        return 0;
    for_each_layer (scratch) {
        walk_pathname(scratch, &scratch->location);
        pk_match_collect(&scratch->match);
        layer_decide(scratch, access);
    }
    if (scratch->verdict.outcome < PK_ALERTED ||
        scratch->verdict.flags & (PK_FLAG_QUIET | PK_FLAG_BOUND)) {
        cache_put(hash);
        return 0;
    }
    scratch->verdict.outcome = PK_RECORDED;
    scratch->verdict.flags = PK_FLAG_CLAIMED;
    scratch->record.detail.attempt.access = access;
    scratch->record.detail.attempt.error = error;
    text_add_pathname(scratch, 0, &scratch->location);
    return emit(scratch);
}

/* picket's own denials return EPERM, which is not tested here, so none is reported twice. */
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
        EVALUATE(member, PK_ATTEMPT, attempt_report(scratch, member, call, (int)-result));
    return 0;
}
