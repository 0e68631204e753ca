#include "launcher/witness.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"

#define WITNESS_NAME "pk-witness"

enum {
    WATCH_MS = 200,
    ANSWER_MS = 2000,
};

struct question {
    unsigned number;
    int signal; /* 0 to start or end the watch */
    uint32_t sender;
    uint32_t yes;
};

struct sighting {
    uint32_t sender;
    unsigned count;
};

/* `pkill picket` and `pkill -f COMMAND` must not look like a signal to the group. */
static void change_name(void)
{
    AUTO_BUF struct buf arguments = {0};

    prctl(PR_SET_NAME, WITNESS_NAME);
    if (read_file(AT_FDCWD, "/proc/self/cmdline", 16 << 20, &arguments) == 0 && arguments.size)
        strncpy(program_invocation_name, WITNESS_NAME, arguments.size - 1);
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

static void note_signals(int signals, struct sighting *seen)
{
    struct signalfd_siginfo info;

    while (read(signals, &info, sizeof(info)) == sizeof(info)) {
        struct sighting *last = &seen[info.ssi_signo % NSIG];

        *last = (struct sighting){info.ssi_pid, last->sender == info.ssi_pid ? last->count + 1 : 1};
    }
}

static bool forget(struct sighting *seen, const struct question *question)
{
    struct sighting *last = &seen[question->signal % NSIG];

    if (!last->count || last->sender != question->sender)
        return false;
    /* Only real-time signals queue. */
    last->count = question->signal >= SIGRTMIN ? last->count - 1 : 0;
    return true;
}

static _Noreturn void be_witness(int channel, pid_t launcher, pid_t child)
{
    struct pollfd waits[] = {{0, POLLIN, 0}, {-1, POLLIN, 0}};
    struct sighting seen[NSIG] = {0};
    struct question question;
    bool watching = false;
    sigset_t all;

    dup2(channel, 0);
    close_range(1, ~0U, 0);
    change_name();
    sigfillset(&all);
    waits[1].fd = signalfd(-1, &all, SFD_NONBLOCK);
    for (;;) {
        if (poll(waits, ARRAY_SIZE(waits), watching ? WATCH_MS : -1) == 0 && !is_stopped(child))
            kill(launcher, SIGCONT);
        if (waits[0].revents && read(0, &question, sizeof(question)) != sizeof(question))
            _exit(0);
        note_signals(waits[1].fd, seen);
        if (!waits[0].revents)
            continue;
        if (question.signal) {
            question.yes = forget(seen, &question);
            send(0, &question, sizeof(question), MSG_NOSIGNAL);
        } else {
            watching = question.yes;
        }
    }
}

int witness_start(struct witness *witness, pid_t child)
{
    pid_t launcher = getpid();
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *witness = (struct witness){.pid = fork(), .channel = pair[0]};
    if (witness->pid == 0)
        be_witness(pair[1], launcher, child);
    close_fd(&pair[1]);
    if (witness->pid > 0)
        return 0;
    close_fd(&witness->channel);
    return -errno;
}

static bool ask(struct witness *witness, const struct question *question)
{
    return send(witness->channel, question, sizeof(*question), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool witness_saw(struct witness *witness, const struct signalfd_siginfo *signal)
{
    struct question question = {++witness->questions, (int)signal->ssi_signo, signal->ssi_pid, 0};
    struct pollfd wait = {witness->channel, POLLIN, 0};
    struct question answer;

    if (ask(witness, &question)) {
        while (poll(&wait, 1, ANSWER_MS) > 0 &&
               read(witness->channel, &answer, sizeof(answer)) == sizeof(answer)) {
            if (answer.number == question.number)
                return answer.yes;
        }
    }
    /* It was killed or stopped. A terminal signals the group, except at a hang-up. */
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP;
}

void witness_watch(struct witness *witness, bool on)
{
    ask(witness, &(struct question){.yes = on});
}

void witness_stop(struct witness *witness)
{
    if (witness->pid <= 0)
        return;
    close_fd(&witness->channel);
    kill(witness->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(witness->pid, NULL, 0));
    witness->pid = 0;
}
