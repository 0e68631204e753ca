/* Starts the collector that serves `picket run` when there is no daemon. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"
#include "ipc/link.h"

#define LOG_NAME "collector.log"

enum {
    LOG_BYTES_MAX = 1 << 20,
};

static int open_log(const struct state *state)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW;
    struct stat info;
    int fd;

    if (fstatat(state->fd, LOG_NAME, &info, 0) == 0 && info.st_size > LOG_BYTES_MAX)
        flags |= O_TRUNC;
    fd = openat(state->fd, LOG_NAME, flags, 0600);
    return fd >= 0 ? fd : open("/dev/null", O_WRONLY);
}

/* It will serve other runs too, so it keeps nothing of this one's surroundings. */
static void shed_inheritance(void)
{
    static const int limits[] = {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE};
    const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    sigset_t none;

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        setrlimit(limits[i], &unlimited);
    setpriority(PRIO_PROCESS, 0, 0);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void place_descriptors(const int *fds, int count)
{
    int copies[COLLECTOR_LOCK_FD + 1];

    for (int i = 0; i < count; i++)
        copies[i] = fcntl(fds[i], F_DUPFD, count);
    for (int i = 0; i < count; i++)
        dup2(copies[i], i);
    close_range((unsigned)count, ~0U, 0);
}

static _Noreturn void become_collector(const struct state *state, const char *engine, int link,
                                       int lock)
{
    const char *argv[] = {"picket", COLLECTOR_COMMAND, "--state", state->path, "--engine", engine,
                          NULL};
    int nothing = open("/dev/null", O_RDWR);
    const int fds[] = {nothing, nothing,
                       open_log(state), [COLLECTOR_LINK_FD] = link, [COLLECTOR_LOCK_FD] = lock};
    AUTO_BUF struct buf failure = {0};

    shed_inheritance();
    place_descriptors(fds, ARRAY_SIZE(fds));
    execv("/proc/self/exe", (char **)argv);
    message_begin(&failure, MESSAGE_ERROR);
    message_printf(&failure, TAG_TEXT, "cannot start the collector: %s", strerror(errno));
    write_all(COLLECTOR_LINK_FD, failure.data, failure.size);
    _exit(EXIT_PICKET_FAILED);
}

int link_spawn(struct link *link, const char *path, const char *engine, struct error *error)
{
    CLEANUP(state_close) struct state state = {0};
    AUTO_CLOSE int lock = -1;
    int pair[2];
    pid_t pid;
    int r = state_open(path, &state, error);

    if (r < 0)
        return r;
    lock = state_lock(&state, error);
    if (lock < 0)
        return lock;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot make a socket");
    pid = fork();
    if (pid == 0) {
        if (setsid() >= 0 && fork() == 0)
            become_collector(&state, engine, pair[1], lock);
        _exit(0);
    }
    close_fd(&pair[1]);
    if (pid < 0) {
        close_fd(&pair[0]);
        return error_errno(error, errno, "cannot start the collector");
    }
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    link_close(link);
    link->fd = pair[0];
    return 0;
}
