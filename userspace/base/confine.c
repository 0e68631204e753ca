#include "base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/mem.h"

static int keep_capabilities(uint32_t kept)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{kept, kept, 0}};

    return (int)syscall(SYS_capset, &header, sets);
}

static uint32_t needed_capabilities(const struct user *user, unsigned allowed)
{
    if (allowed & CONFINE_PROCESSES)
        return CAP_TO_MASK(CAP_DAC_READ_SEARCH) | CAP_TO_MASK(CAP_SYS_PTRACE);
    return user->uid == 0 && allowed & CONFINE_READS ? CAP_TO_MASK(CAP_DAC_READ_SEARCH) : 0;
}

int confine_rights(const struct user *user, unsigned allowed, struct error *error)
{
    static const struct user nobody = {.uid = NOBODY_ID, .gid = NOBODY_ID};
    bool is_root = geteuid() == 0;
    uint32_t kept = is_root ? needed_capabilities(user ?: &nobody, allowed) : 0;

    /* With uid 0 it could write root's files, even with no capability. */
    if (!user || user->uid == 0)
        user = &nobody;
    if (is_root &&
        (prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(user->group_count, user->groups) < 0 ||
         setresgid(user->gid, user->gid, user->gid) < 0 ||
         setresuid(NOBODY_ID, user->uid, NOBODY_ID) < 0))
        return error_errno(error, errno, "cannot become uid %u", user->uid);
    if (keep_capabilities(kept) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(error, errno, "cannot give up privileges");
    return 0;
}

/* libseccomp passes over the calls that an architecture lacks. */
/* clang-format off */
#define S(name) SCMP_SYS(name)
static const int computing[] = {
    S(read), S(readv), S(pread64), S(write), S(writev), S(pwrite64), S(lseek), S(close), S(fcntl),
    S(fstat), S(newfstatat), S(statx), S(fstatfs), S(sendmsg), S(recvmsg), S(sendto), S(recvfrom),
    S(poll), S(ppoll), S(epoll_create1), S(epoll_ctl), S(epoll_wait), S(epoll_pwait), S(eventfd2),
    S(pipe2), S(dup), S(dup3), S(brk), S(mmap), S(mremap), S(munmap), S(mprotect), S(madvise), S(futex),
    S(clock_gettime), S(gettimeofday), S(clock_nanosleep), S(nanosleep), S(sched_yield),
    S(getrandom), S(getpid), S(gettid), S(getppid), S(getuid), S(geteuid), S(getgid), S(getegid),
    S(uname), S(sysinfo), S(rt_sigaction), S(rt_sigprocmask), S(rt_sigreturn), S(sigaltstack),
    S(restart_syscall), S(exit), S(exit_group),
};
/* The flags of openat2() are out of a filter's sight, so only the user's rights limit it. */
static const int reading[] = {
    S(openat2), S(getdents64), S(readlink), S(readlinkat), S(access), S(faccessat), S(faccessat2),
    S(statfs), S(getcwd), S(flock), S(fadvise64), S(inotify_init1), S(inotify_add_watch),
    S(inotify_rm_watch),
};
static const int logging[] = {
    S(fdatasync), S(ftruncate),
};
static const int connecting[] = {
    S(socket), S(socketpair), S(connect), S(bind), S(shutdown), S(getsockopt), S(setsockopt),
    S(getsockname), S(getpeername), S(sendmmsg), S(timerfd_create), S(timerfd_settime),
};
static const int threading[] = {
    S(set_robust_list), S(rseq), S(sched_getaffinity),
};
/* clang-format on */

static int allow(scmp_filter_ctx filter, const int *calls, size_t count)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return r;
}
#define ALLOW(calls) allow(filter, calls, ARRAY_SIZE(calls))
#define ALLOW_IF(call, test) seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(call), 1, test)

/* The C library falls back from clone3(), whose flags a filter cannot see, to clone(). */
static int allow_threads(scmp_filter_ctx filter)
{
    return ALLOW(threading) ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), S(clone3), 0)
        ?: ALLOW_IF(clone, SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
        ?: ALLOW_IF(prlimit64, SCMP_A0(SCMP_CMP_EQ, 0, 0))
        ?: ALLOW_IF(prctl, SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME, 0));
}

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

int confine_system_calls(unsigned allowed, struct error *error)
{
    CLEANUP(seccomp_release_p) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? ALLOW(computing) : -ENOMEM;

    /* abort() and pthread_kill() signal the process itself. */
    r = r ?: ALLOW_IF(tgkill, SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0));
    r = r
            ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, S(setpriority), 2,
                                SCMP_A0(SCMP_CMP_EQ, PRIO_PROCESS, 0), SCMP_A1(SCMP_CMP_EQ, 0, 0));
    if (allowed & CONFINE_READS)
        r = r ?: ALLOW(reading) ?: ALLOW_IF(openat, SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, 0));
    if (allowed & CONFINE_LOGS)
        r = r ?: ALLOW(logging);
    if (allowed & CONFINE_SOCKETS)
        r = r ?: ALLOW(connecting) ?: ALLOW_IF(ioctl, SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0))
 ?: ALLOW_IF(ioctl, SCMP_A1(SCMP_CMP_EQ, FIONBIO, 0));
    if (allowed & CONFINE_THREADS)
        r = r ?: allow_threads(filter);
    r = r ?: seccomp_load(filter);
    return r < 0 ? error_errno(error, r, "cannot install a seccomp filter") : 0;
}
