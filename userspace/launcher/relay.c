#include "launcher/relay.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/deadline.h"

enum {
    GRACE_MS = 1000, /* a signal this soon after the command's end was meant for it */
};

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

    sentinel_follow_child(&relay->sentinel, true);
    raise_by_default(number);
    sentinel_follow_child(&relay->sentinel, false);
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
