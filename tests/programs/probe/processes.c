/* Acting on another process. None of it does harm when it succeeds. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

/* Ignored unless a process asks for it, and checked like any other. */
#define HARMLESS SIGURG

/* A pid, or "child" for a new one that waits until this process ends. */
static pid_t pid_of(const char *word)
{
    int alive[2];
    char byte;

    if (word[0] != 'c')
        return (pid_t)number(word);
    must(pipe(alive));
    pid_t child = must(fork());
    if (child == 0) {
        close(alive[1]);
        _exit((int)read(alive[0], &byte, 1));
    }
    return child;
}

static int pidfd_of(const char *word)
{
    return must(syscall(SYS_pidfd_open, pid_of(word), 0));
}

static void attach(char **words)
{
    pid_t pid = pid_of(words[0]);

    must(ptrace(PTRACE_ATTACH, pid, 0, 0));
    must(waitpid(pid, NULL, __WALL));
    must(ptrace(PTRACE_DETACH, pid, 0, 0));
}

/* The kernel checks for permission before it looks at the address, which is a bad one. */
static void copy_memory(long call, const char *word)
{
    char byte = 0;
    struct iovec here = {&byte, 1}, there = {NULL, 1};

    if (syscall(call, pid_of(word), &here, 1, &there, 1, 0) < 0 && errno != EFAULT)
        fail(errno);
}

static void read_memory(char **words)
{
    copy_memory(SYS_process_vm_readv, words[0]);
}

static void write_memory(char **words)
{
    copy_memory(SYS_process_vm_writev, words[0]);
}

/* PID NAME */
static void open_in_proc(char **words)
{
    char path[128];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid_of(words[0]), words[1]);
    must(open(path, O_RDONLY | O_NONBLOCK));
}

static void sample(char **words)
{
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(clock),
        .sample_period = 1000000000,
        .sample_type = PERF_SAMPLE_STACK_USER,
        .sample_stack_user = 64,
        .disabled = 1,
        .exclude_kernel = 1,
    };
    pid_t pid = pid_of(words[0]);

    must(syscall(SYS_perf_event_open, &clock, pid, pid < 0 ? 0 : -1, -1, 0));
}

static void signal_thread(char **words)
{
    pid_t pid = pid_of(words[0]);

    must(tgkill(pid, pid, HARMLESS));
}

/* Has the kernel send the signal, as the notice that a pipe is readable. */
static void signal_by_pipe(char **words)
{
    int ends[2];

    must(pipe(ends));
    must(fcntl(ends[0], F_SETOWN, pid_of(words[0])));
    must(fcntl(ends[0], F_SETSIG, number(words[1])));
    must(fcntl(ends[0], F_SETFL, O_ASYNC));
    must(write(ends[1], "", 1));
}

static void set_limit(char **words)
{
    must(prlimit(pid_of(words[0]), RLIMIT_MSGQUEUE, &(struct rlimit){0, 0}, NULL));
}

static void set_affinity(char **words)
{
    cpu_set_t processors;

    must(sched_getaffinity(0, sizeof(processors), &processors));
    must(sched_setaffinity(pid_of(words[0]), sizeof(processors), &processors));
}

CALL(seize, ptrace(PTRACE_SEIZE, pid_of(words[0]), 0, 0))
CALL(take_descriptor, syscall(SYS_pidfd_getfd, pidfd_of(words[0]), 0, 0))
CALL(enter_by_pidfd, setns(pidfd_of(words[0]), CLONE_NEWNS))
CALL(signal_plain, kill(pid_of(words[0]), words[1] ? (int)number(words[1]) : HARMLESS))
CALL(signal_queued, sigqueue(pid_of(words[0]), HARMLESS, (union sigval){0}))
CALL(signal_by_pidfd, syscall(SYS_pidfd_send_signal, pidfd_of(words[0]), HARMLESS, NULL, 0))
CALL(set_priority, setpriority(PRIO_PROCESS, pid_of(words[0]), 0))
CALL(set_scheduler, sched_setscheduler(pid_of(words[0]), SCHED_OTHER, &(struct sched_param){0}))
CALL(set_io_priority, syscall(SYS_ioprio_set, 1, pid_of(words[0]), 0))

const struct step process_steps[] = {
    {"attach", 1, attach},
    {"seize", 1, seize},
    {"read-memory", 1, read_memory},
    {"write-memory", 1, write_memory},
    {"proc", 2, open_in_proc},
    {"take-fd", 1, take_descriptor},
    {"setns-pidfd", 1, enter_by_pidfd},
    {"sample", 1, sample},
    {"signal", 1, signal_plain},
    {"signal-thread", 1, signal_thread},
    {"signal-queued", 1, signal_queued},
    {"signal-pidfd", 1, signal_by_pidfd},
    {"signal-by-pipe", 2, signal_by_pipe},
    {"limit", 1, set_limit},
    {"nice", 1, set_priority},
    {"affinity", 1, set_affinity},
    {"scheduler", 1, set_scheduler},
    {"ionice", 1, set_io_priority},
    {0},
};
