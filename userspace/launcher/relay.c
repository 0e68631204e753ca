#include "launcher/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"

#define SENTINEL_NAME "pk-witness"

enum {
    FOLLOW_MS = 200,
    ANSWER_MS = 2000,
    GRACE_MS = 1000, /* a signal this soon after the command's end was meant for it */
};

struct question {
    unsigned number;
    int signal; /* or 0 to set whether the child is followed */
    uint32_t sender;
    uint32_t yes;
};

struct receipt {
    uint32_t sender;
    unsigned count;
};

/* `pkill picket` and `pkill -f COMMAND` must not look like a signal to the group. */
static void change_name(void)
{
    AUTO_BUF struct buf arguments = {0};

    prctl(PR_SET_NAME, SENTINEL_NAME);
    if (read_file(AT_FDCWD, "/proc/self/cmdline", 16 << 20, &arguments) == 0 && arguments.size)
        strncpy(program_invocation_name, SENTINEL_NAME, arguments.size - 1);
}

static bool is_stopped(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_BUF struct buf stat = {0};
    const char *name_end;

    if (read_file(AT_FDCWD, path, 4096, &stat) < 0)
        return true;
    name_end = strrchr(buf_string(&stat), ')');
    return !name_end || starts_with(name_end, ") T") || starts_with(name_end, ") t");
}

static void note_signals(int signals, struct receipt *received)
{
    struct signalfd_siginfo info;

    while (read(signals, &info, sizeof(info)) == sizeof(info)) {
        struct receipt *last = &received[info.ssi_signo % NSIG];

        *last = (struct receipt){info.ssi_pid, last->sender == info.ssi_pid ? last->count + 1 : 1};
    }
}

static bool forget(struct receipt *received, const struct question *question)
{
    struct receipt *last = &received[question->signal % NSIG];

    if (!last->count || last->sender != question->sender)
        return false;
    /* Only real-time signals queue. */
    last->count = question->signal >= SIGRTMIN ? last->count - 1 : 0;
    return true;
}

static _Noreturn void run_sentinel(int channel, pid_t launcher, pid_t child)
{
    struct pollfd waits[] = {{0, POLLIN, 0}, {-1, POLLIN, 0}};
    struct receipt received[NSIG] = {0};
    struct question question;
    bool following = false;
    sigset_t all;

    dup2(channel, 0);
    close_range(1, ~0U, 0);
    change_name();
    sigfillset(&all);
    waits[1].fd = signalfd(-1, &all, SFD_NONBLOCK);
    for (;;) {
        if (poll(waits, ARRAY_SIZE(waits), following ? FOLLOW_MS : -1) == 0 && !is_stopped(child))
            kill(launcher, SIGCONT);
        if (waits[0].revents && read(0, &question, sizeof(question)) != sizeof(question))
            _exit(0);
        note_signals(waits[1].fd, received);
        if (!waits[0].revents)
            continue;
        if (question.signal) {
            question.yes = forget(received, &question);
            send(0, &question, sizeof(question), MSG_NOSIGNAL);
        } else {
            following = question.yes;
        }
    }
}

/* Call it with every signal blocked. */
static int sentinel_start(struct sentinel *sentinel, pid_t child)
{
    pid_t launcher = getpid();
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *sentinel = (struct sentinel){.pid = fork(), .channel = pair[0]};
    if (sentinel->pid == 0)
        run_sentinel(pair[1], launcher, child);
    close_fd(&pair[1]);
    if (sentinel->pid > 0)
        return 0;
    close_fd(&sentinel->channel);
    return -errno;
}

static bool ask(struct sentinel *sentinel, const struct question *question)
{
    return send(sentinel->channel, question, sizeof(*question), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

/* Whether the sentinel received this signal too. It then forgets the signal. */
static bool sentinel_saw(struct sentinel *sentinel, const struct signalfd_siginfo *signal)
{
    struct question question = {++sentinel->questions, (int)signal->ssi_signo, signal->ssi_pid, 0};
    struct pollfd wait = {sentinel->channel, POLLIN, 0};
    struct question answer;

    if (ask(sentinel, &question)) {
        while (poll(&wait, 1, ANSWER_MS) > 0 &&
               read(sentinel->channel, &answer, sizeof(answer)) == sizeof(answer)) {
            if (answer.number == question.number)
                return answer.yes;
        }
    }
    /* With no answer, guess: a terminal signals the group, except with SIGHUP. */
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP;
}

static void sentinel_stop(struct sentinel *sentinel)
{
    if (sentinel->pid <= 0)
        return;
    close_fd(&sentinel->channel);
    kill(sentinel->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(sentinel->pid, NULL, 0));
    sentinel->pid = 0;
}

int relay_start(struct relay *relay, pid_t child, struct error *error)
{
    sigset_t all;
    int r;

    *relay = (struct relay){.child = child};
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &relay->original_mask);
    relay->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    r = relay->signals < 0 ? -errno : sentinel_start(&relay->sentinel, child);
    return r < 0 ? error_errno(error, r, "cannot set up the passing of signals") : 0;
}

static sigset_t only(int number)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static bool take_pending(int number, siginfo_t *info)
{
    sigset_t set = only(number);

    return sigtimedwait(&set, info, &(struct timespec){0}) == number;
}

/*
 * The sentinel has just merged a burst of one signal into one answer, so the rest of that burst
 * must be dropped here too. Standard signals merge in any process.
 */
static void drop_repeats(struct relay *relay, struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    siginfo_t next;

    while (number < SIGRTMIN && take_pending(number, &next)) {
        bool same_sender = (uint32_t)next.si_pid == signal->ssi_pid;

        signal->ssi_pid = (uint32_t)next.si_pid;
        signal->ssi_code = next.si_code;
        if (!sentinel_saw(&relay->sentinel, signal) && !same_sender)
            kill(relay->child, number);
    }
}

static void pass_on(struct relay *relay, struct signalfd_siginfo *signal)
{
    pid_t sender = (pid_t)signal->ssi_pid;
    int number = (int)signal->ssi_signo;

    /* The launcher's own SIGPIPE, and what the child sends to its parent, are not for the child. */
    if (sender == getpid() || sender == relay->child || sender == relay->sentinel.pid ||
        (number == SIGCHLD && signal->ssi_code > 0))
        return;
    if (sentinel_saw(&relay->sentinel, signal) && getpgid(relay->child) == getpgrp())
        drop_repeats(relay, signal);
    else if (signal->ssi_code == SI_QUEUE)
        sigqueue(relay->child, number, (union sigval){.sival_ptr = (void *)signal->ssi_ptr});
    else
        kill(relay->child, number);
}

static void raise_by_default(int number)
{
    sigset_t set = only(number);

    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

static void mirror_stop(struct relay *relay, int number)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    pid_t group = getpgid(relay->child);
    bool had_terminal = group != getpgrp() && tcgetpgrp(terminal) == group;

    /* The sentinel continues the stopped launcher once the child runs again. */
    ask(&relay->sentinel, &(struct question){.yes = true});
    raise_by_default(number);
    ask(&relay->sentinel, &(struct question){.yes = false});
    /* `fg` gives the terminal to the launcher's group, which such a child has left. */
    if (had_terminal && tcgetpgrp(terminal) == getpgrp())
        tcsetpgrp(terminal, group);
}

static void pass_on_pending(struct relay *relay)
{
    struct signalfd_siginfo signal;

    while (read(relay->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (!relay->ended)
            pass_on(relay, &signal);
        else if (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM)
            relay->interrupted |= clock_ms() - relay->ended > GRACE_MS;
    }
}

/* Reaps every child, since a container's first process inherits orphans. */
void relay_step(struct relay *relay)
{
    int status;
    pid_t pid;

    pass_on_pending(relay);
    while (!relay->ended && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid == relay->sentinel.pid && !WIFSTOPPED(status))
            relay->sentinel.pid = -1;
        if (pid != relay->child)
            continue;
        if (WIFSTOPPED(status)) {
            mirror_stop(relay, WSTOPSIG(status));
            pass_on_pending(relay);
        } else {
            relay->ended = clock_ms();
            relay->status = status;
            sentinel_stop(&relay->sentinel);
        }
    }
}

void relay_stop(struct relay *relay)
{
    pass_on_pending(relay);
    close_fd(&relay->signals);
    /* Writing the last lines must neither kill the launcher nor stop it in the background. */
    sigaddset(&relay->original_mask, SIGPIPE);
    sigaddset(&relay->original_mask, SIGXFSZ);
    sigaddset(&relay->original_mask, SIGTTOU);
    sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}

int relay_exit_status(const struct relay *relay)
{
    if (WIFEXITED(relay->status))
        return WEXITSTATUS(relay->status);
    /* The launcher's core would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    raise_by_default(WTERMSIG(relay->status));
    return 128 + WTERMSIG(relay->status);
}
