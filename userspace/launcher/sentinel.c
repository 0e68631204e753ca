#include "launcher/sentinel.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"

#define SENTINEL_NAME "pk-witness"

enum {
    FOLLOW_MS = 200,
    ANSWER_MS = 2000,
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

int sentinel_start(struct sentinel *sentinel, pid_t child)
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

bool sentinel_saw(struct sentinel *sentinel, const struct signalfd_siginfo *signal)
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
    /*
     * The sentinel was killed or stopped, so guess: a terminal signals the group, except with
     * SIGHUP.
     */
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP;
}

void sentinel_follow_child(struct sentinel *sentinel, bool on)
{
    ask(sentinel, &(struct question){.yes = on});
}

void sentinel_stop(struct sentinel *sentinel)
{
    if (sentinel->pid <= 0)
        return;
    close_fd(&sentinel->channel);
    kill(sentinel->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(sentinel->pid, NULL, 0));
    sentinel->pid = 0;
}
