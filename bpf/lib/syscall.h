/* Reads a task's system call from its saved registers, which user space cannot change meanwhile. */
#pragma once

#include "lib/task.h"

enum call {
    CALL_OTHER,
    CALL_OPEN,
    CALL_CREAT,
    CALL_OPENAT,
    CALL_OPEN_OPAQUE, /* openat2, whose flags are in user memory */
    CALL_EXEC,
    CALL_CONNECT,
    CALL_LISTEN,
    CALL_UNLINK,
    CALL_UNLINKAT,
    CALL_MKDIR,
    CALL_MKDIRAT,
    CALL_SYMLINK,
    CALL_SYMLINKAT,
    CALL_RENAME,
    CALL_RENAMEAT,
    CALL_RENAMEAT2,
    CALL_LINK,
    CALL_LINKAT,
    CALL_CHMOD,
    CALL_FCHMOD,
    CALL_FCHMODAT,
    CALL_TRUNCATE,
    CALL_STAT,
    CALL_KILL,
    CALL_SETNS,
    CALL_WRITE, /* write or sendto; these last three are recognised only for 64-bit programs */
    CALL_WRITEV,
    CALL_SENDMSG,
};

#if defined(__TARGET_ARCH_x86)

struct pt_regs {
    unsigned long bx, cx, dx, si, di, r10, r8, orig_ax;
} __attribute__((preserve_access_index));

#define TS_COMPAT 2
#define X32_SYSCALL_BIT 0x40000000

PK_INLINE bool is_32_bit_call(__u64 task)
{
    return KREAD(task_struct, task, thread_info.status) & TS_COMPAT;
}

PK_INLINE enum call call_32(__u32 number)
{
    switch (number) {
    case 5:
        return CALL_OPEN;
    case 8:
        return CALL_CREAT;
    case 295:
    case 342:
        return CALL_OPENAT;
    case 437:
        return CALL_OPEN_OPAQUE;
    case 11:
    case 358:
        return CALL_EXEC;
    case 362:
        return CALL_CONNECT;
    case 363:
        return CALL_LISTEN;
    case 37:
        return CALL_KILL;
    case 346:
        return CALL_SETNS;
    default:
        return CALL_OTHER;
    }
}

PK_INLINE enum call call_64(__u32 number)
{
    switch (number) {
    case 2:
        return CALL_OPEN;
    case 85:
        return CALL_CREAT;
    case 257:
    case 304:
        return CALL_OPENAT;
    case 437:
        return CALL_OPEN_OPAQUE;
    case 59:
    case 322:
        return CALL_EXEC;
    case 42:
        return CALL_CONNECT;
    case 50:
        return CALL_LISTEN;
    case 84:
    case 87:
        return CALL_UNLINK;
    case 263:
        return CALL_UNLINKAT;
    case 83:
    case 133:
        return CALL_MKDIR;
    case 258:
    case 259:
        return CALL_MKDIRAT;
    case 88:
        return CALL_SYMLINK;
    case 266:
        return CALL_SYMLINKAT;
    case 82:
        return CALL_RENAME;
    case 264:
        return CALL_RENAMEAT;
    case 316:
        return CALL_RENAMEAT2;
    case 86:
        return CALL_LINK;
    case 265:
        return CALL_LINKAT;
    case 90:
        return CALL_CHMOD;
    case 91:
        return CALL_FCHMOD;
    case 268:
    case 452:
        return CALL_FCHMODAT;
    case 76:
        return CALL_TRUNCATE;
    case 4:
    case 21:
    case 137:
    case 191:
    case 262:
    case 269:
    case 332:
    case 439:
        return CALL_STAT;
    case 62:
        return CALL_KILL;
    case 308:
        return CALL_SETNS;
    case 1:
    case 44:
        return CALL_WRITE;
    case 20:
        return CALL_WRITEV;
    case 46:
        return CALL_SENDMSG;
    default:
        return CALL_OTHER;
    }
}

#define CALL_NUMBER_FIELD orig_ax

PK_INLINE __u64 register_offset(__u64 task, __u32 index)
{
    bool narrow = is_32_bit_call(task);

    if (index == 0)
        return narrow ? KOFFSET(pt_regs, bx) : KOFFSET(pt_regs, di);
    if (index == 1)
        return narrow ? KOFFSET(pt_regs, cx) : KOFFSET(pt_regs, si);
    if (index == 2)
        return KOFFSET(pt_regs, dx);
    if (index == 3)
        return narrow ? KOFFSET(pt_regs, si) : KOFFSET(pt_regs, r10);
    return narrow ? KOFFSET(pt_regs, di) : KOFFSET(pt_regs, r8);
}

#elif defined(__TARGET_ARCH_arm64)

struct pt_regs {
    __u64 regs[31];
    __u64 orig_x0;
    __s32 syscallno;
} __attribute__((preserve_access_index));

#define TIF_32BIT 22
#define X32_SYSCALL_BIT 0

PK_INLINE bool is_32_bit_call(__u64 task)
{
    return KREAD(task_struct, task, thread_info.flags) & 1UL << TIF_32BIT;
}

PK_INLINE enum call call_32(__u32 number)
{
    switch (number) {
    case 5:
        return CALL_OPEN;
    case 8:
        return CALL_CREAT;
    case 322:
    case 371:
        return CALL_OPENAT;
    case 437:
        return CALL_OPEN_OPAQUE;
    case 11:
    case 387:
        return CALL_EXEC;
    case 283:
        return CALL_CONNECT;
    case 284:
        return CALL_LISTEN;
    case 37:
        return CALL_KILL;
    case 375:
        return CALL_SETNS;
    default:
        return CALL_OTHER;
    }
}

PK_INLINE enum call call_64(__u32 number)
{
    switch (number) {
    case 56:
    case 265:
        return CALL_OPENAT;
    case 437:
        return CALL_OPEN_OPAQUE;
    case 221:
    case 281:
        return CALL_EXEC;
    case 203:
        return CALL_CONNECT;
    case 201:
        return CALL_LISTEN;
    case 35:
        return CALL_UNLINKAT;
    case 33:
    case 34:
        return CALL_MKDIRAT;
    case 36:
        return CALL_SYMLINKAT;
    case 38:
        return CALL_RENAMEAT;
    case 276:
        return CALL_RENAMEAT2;
    case 37:
        return CALL_LINKAT;
    case 52:
        return CALL_FCHMOD;
    case 53:
    case 452:
        return CALL_FCHMODAT;
    case 45:
        return CALL_TRUNCATE;
    case 8:
    case 43:
    case 48:
    case 79:
    case 291:
    case 439:
        return CALL_STAT;
    case 129:
        return CALL_KILL;
    case 268:
        return CALL_SETNS;
    case 64:
    case 206:
        return CALL_WRITE;
    case 66:
        return CALL_WRITEV;
    case 211:
        return CALL_SENDMSG;
    default:
        return CALL_OTHER;
    }
}

#define CALL_NUMBER_FIELD syscallno

PK_INLINE __u64 register_offset(__u64 task, __u32 index)
{
    return index ? KOFFSET(pt_regs, regs) + index * sizeof(__u64) : KOFFSET(pt_regs, orig_x0);
}

#else
#error "picket runs on x86-64 and arm64"
#endif

/* Every task's registers are at the same offset in its kernel stack as the current task's. */
PK_INLINE __u64 task_registers(__u64 task)
{
    __u64 own = address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));

    return own - KPOINTER(task_struct, bpf_get_current_task(), stack) +
           KPOINTER(task_struct, task, stack);
}

/* Returns an enum call. An io_uring thread has its creator's registers, so it gets CALL_OTHER. */
PK_FUNCTION __u32 task_call(__u64 task)
{
    const __u32 io_worker = 0x10;
    __u32 number = KREAD(pt_regs, task_registers(task), CALL_NUMBER_FIELD);

    if (KREAD(task_struct, task, flags) & io_worker)
        return CALL_OTHER;
    return is_32_bit_call(task) ? call_32(number) : call_64(number & ~X32_SYSCALL_BIT);
}

/* Returns one of the system call's first five arguments. */
PK_FUNCTION __u64 task_argument(__u64 task, __u32 index)
{
    return read_word(task_registers(task) + register_offset(task, index));
}
