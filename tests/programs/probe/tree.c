/* Making processes. After most of these steps, the new task goes on with the line. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

static void wait_for(pid_t child)
{
    int status;

    must(waitpid(child, &status, __WALL));
    adopt_status(status);
}

static void go_on_in(long child)
{
    if (child) {
        wait_for((pid_t)child);
        _exit(0);
    }
}

static void clone_with(struct clone_args arguments)
{
    arguments.exit_signal = SIGCHLD;
    go_on_in(must(syscall(SYS_clone3, &arguments, sizeof(arguments))));
}

static void in_child(char **words)
{
    (void)words;
    go_on_in(must(fork()));
}

static void in_orphan(char **words)
{
    pid_t parent = getpid();

    (void)words;
    if (must(fork()))
        _exit(0);
    must(setsid());
    while (getppid() == parent)
        sched_yield();
}

static void in_untraced(char **words)
{
    (void)words;
    clone_with((struct clone_args){.flags = CLONE_UNTRACED});
}

static void in_pid_namespace(char **words)
{
    (void)words;
    clone_with((struct clone_args){.flags = CLONE_NEWPID});
}

static void in_cgroup(char **words)
{
    clone_with(
        (struct clone_args){.flags = CLONE_INTO_CGROUP, .cgroup = must(open(words[0], O_PATH))});
}

static void with_pid(char **words)
{
    pid_t pid = (pid_t)number(words[0]);

    clone_with((struct clone_args){.set_tid = (uintptr_t)&pid, .set_tid_size = 1});
}

static void *thread_main(void *unused)
{
    (void)unused;
    go_on();
}

static void in_thread(char **words)
{
    pthread_t thread;

    (void)words;
    if (pthread_create(&thread, NULL, thread_main, NULL))
        fail(EAGAIN);
    pthread_exit(NULL);
}

static void become(char **words)
{
    must(execvp(words[0], words));
}

static void run(char **words)
{
    pid_t child = must(fork());

    if (child == 0)
        become(words);
    wait_for(child);
}

static void become_by_descriptor(char **words)
{
    must(fexecve(must(open(words[0], O_PATH)), words, environ));
}

static void become_from_memory(char **words)
{
    int copy = must(memfd_create("copy", 0));

    must(sendfile(copy, must(open(words[0], O_RDONLY)), NULL, 1 << 30));
    must(fexecve(copy, words, environ));
}

/* UID HOME */
static void log_in(char **words)
{
    must(setgid(number(words[0])));
    must(setuid(number(words[0])));
    must(prctl(PR_SET_DUMPABLE, 1));
    must(chdir(words[1]));
    must(setenv("HOME", words[1], 1));
}

static long count_opens(const char *path, long tries)
{
    long opened = 0;

    while (tries--) {
        int fd = open(path, O_RDONLY);

        if (fd >= 0) {
            opened++;
            close(fd);
        }
    }
    return opened;
}

/*
 * MEMBERS ROUNDS OPENS PATH: processes share one processor, and each forks in every round, so that
 * they preempt each other inside the hooks. Prints how many opens succeeded.
 */
static void compete(char **words)
{
    long *opened = mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    must(sched_setaffinity(0, sizeof(one), &one));
    for (long member = number(words[0]); member > 0; member--) {
        if (must(fork()))
            continue;
        for (long round = number(words[1]); round > 0; round--) {
            pid_t child = must(fork());

            if (child == 0) {
                __atomic_add_fetch(opened, count_opens(words[3], number(words[2])),
                                   __ATOMIC_RELAXED);
                _exit(0);
            }
            wait_for(child);
        }
        _exit(0);
    }
    for (int status; wait(&status) > 0;)
        adopt_status(status);
    dprintf(STDOUT_FILENO, "%ld opened\n", *opened);
}

CALL(print_pid, dprintf(STDOUT_FILENO, "%d\n", getpid()))

const struct step tree_steps[] = {
    {"child", 0, in_child},
    {"orphan", 0, in_orphan},
    {"untraced", 0, in_untraced},
    {"new-pids", 0, in_pid_namespace},
    {"into-cgroup", 1, in_cgroup},
    {"with-pid", 1, with_pid},
    {"thread", 0, in_thread},
    {"run", 1, run},
    {"exec", 1, become},
    {"exec-fd", 1, become_by_descriptor},
    {"exec-memory", 1, become_from_memory},
    {"compete", 4, compete},
    {"pid", 0, print_pid},
    {"as", 2, log_in},
    {0},
};
