#include "daemon/control/query_worker.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/mem.h"

/* The job is not in the arguments, where every user could read the session's id. */
#define JOB_VARIABLE "PICKET_QUERY"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ALLOW)

enum {
    PATIENCE_MS = 60000,
    NICENESS = 10,
};

struct job {
    struct journal_query query;
    uint32_t uid;
    pid_t collector;
};

pid_t query_worker_spawn(const char *state, const struct journal_query *query, uid_t uid, int fd)
{
    const struct job job = {*query, uid, getpid()};
    char digits[2 * sizeof(job) + 1];
    AUTO_FREE char *variable =
        xasprintf(JOB_VARIABLE "=%s", hex_format((const uint8_t *)&job, sizeof(job), digits));
    const char *argv[] = {"picket", QUERY_WORKER_COMMAND, state, NULL};
    char *environment[] = {variable, NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int r;

    posix_spawn_file_actions_init(&actions);
    r = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO)
            ?: posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char **)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return r ? -r : pid;
}

/* It can open files only to read them, and write only to the descriptors that it has. */
static int filter_system_calls(void)
{
    static struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(close),
        ALLOW(fstat),
        ALLOW(newfstatat),
        ALLOW(getdents64),
        ALLOW(fcntl),
        ALLOW(ppoll),
#ifdef SYS_poll
        ALLOW(poll),
#endif
        ALLOW(restart_syscall),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(futex),
        ALLOW(sysinfo), /* qsort() asks how much memory there is */
        ALLOW(exit_group),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_ACCMODE | O_CREAT | O_TRUNC, 1, 0),
        RETURN(SECCOMP_RET_ALLOW),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog program = {ARRAY_SIZE(filter), filter};

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/*
 * It keeps uid 0, which owns the segments that are yet to be made. The journal's folder becomes its
 * root, which puts the signing key out of reach.
 */
static int confine(int folder, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    uint8_t hash[HASH_SIZE];

    /* libcrypto reads its configuration at its first use. */
    sha256("", 0, hash);
    write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    setpriority(PRIO_PROCESS, 0, NICENESS);
    if (fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(error, errno, "the daemon needs CAP_SYS_CHROOT to answer a query");
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_system_calls() < 0)
        return error_errno(error, errno, "the daemon's reader cannot give up its privileges");
    return 0;
}

int query_worker_main(const char *state)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    struct error error;
    struct job job;
    sigset_t none;

    if (!hex_parse(text_of(getenv(JOB_VARIABLE) ?: ""), (uint8_t *)&job, sizeof(job)) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != job.collector) {
        say("only the collector starts this");
        return EXIT_PICKET_FAILED;
    }
    prctl(PR_SET_NAME, "picket-query");
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    if (scanner_open(&scanner, state, &error) < 0 || confine(scanner.folder, &error) < 0) {
        journal_query_refuse(STDOUT_FILENO, &error);
        return EXIT_PICKET_FAILED;
    }
    return journal_query_answer(&scanner, &job.query, job.uid, STDOUT_FILENO, PATIENCE_MS) < 0
               ? EXIT_PICKET_FAILED
               : 0;
}
