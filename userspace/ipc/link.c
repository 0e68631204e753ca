#include "ipc/link.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"

#define LOG_NAME "collector.log"

enum {
    LOG_BYTES_MAX = 1 << 20,
};

void link_close(struct link *link)
{
    close_fd(&link->fd);
    buf_free(&link->input);
    *link = LINK_NONE;
}

int link_create(struct link *link, struct error *error)
{
    link_close(link);
    link->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return link->fd < 0 ? error_errno(error, errno, "cannot make a socket") : 0;
}

int link_connect(struct link *link, const char *state, struct error *error)
{
    int r = link_create(link, error);

    if (r == 0)
        r = state_connect(state, link->fd, error);
    if (r < 0)
        link_close(link);
    return r;
}

static int collector_gone(struct error *error)
{
    return error_set(error, ECONNRESET, "the collector closed the connection");
}

int link_send(struct link *link, const struct buf *message, int fd, struct error *error)
{
    for (size_t done = 0; done < message->size;) {
        ssize_t n = send_with_fds(link->fd, message->data + done, message->size - done, &fd,
                                  fd >= 0 && done == 0);

        if (n == -EPIPE || n == -ECONNRESET)
            return collector_gone(error);
        if (n < 0)
            return error_errno(error, (int)n, "cannot send to the collector");
        done += (size_t)n;
    }
    return 0;
}

static int read_more(struct link *link, uint64_t deadline, struct error *error)
{
    const size_t chunk = 65536;
    struct pollfd wait = {link->fd, POLLIN, 0};
    uint64_t now = clock_ms();
    ssize_t n;

    if (TEMP_FAILURE_RETRY(poll(&wait, 1, now < deadline ? (int)(deadline - now) : 0)) == 0)
        return error_set(error, ETIMEDOUT, "the collector does not answer");
    n = TEMP_FAILURE_RETRY(read(link->fd, buf_reserve(&link->input, chunk), chunk));
    if (n <= 0)
        return collector_gone(error);
    link->input.size += (size_t)n;
    return 0;
}

int link_receive(struct link *link, int timeout_ms, struct message *out, struct error *error)
{
    uint64_t deadline = clock_ms() + (uint64_t)timeout_ms;
    struct buf *input = &link->input;
    ssize_t length;

    if (link->taken) {
        input->size -= link->taken;
        memmove(input->data, input->data + link->taken, input->size);
        link->taken = 0;
    }
    while ((length = message_parse((struct text){input->data, input->size}, out, error)) == 0) {
        int r = read_more(link, deadline, error);

        if (r < 0)
            return r;
    }
    if (length < 0)
        return (int)length;
    link->taken = (size_t)length;
    if (out->type == MESSAGE_ERROR)
        return error_set(error, EREMOTE, "%s", message_string(out, TAG_TEXT) ?: "refused");
    return 0;
}

int link_ask(struct link *link, const struct buf *request, int fd, struct message *reply,
             struct error *error)
{
    int r = link_send(link, request, fd, error);

    /* A collector that hung up may have said why. */
    if (r < 0 && r != -ECONNRESET)
        return r;
    return link_receive(link, LINK_PATIENCE_MS, reply, error);
}

void say_notes(const struct message *message)
{
    struct text note;

    for (size_t position = 0; message_next(message, TAG_NOTE, &position, &note);)
        say("%s", note.data);
}

int link_take_over(const struct state *state, bool force, struct error *error)
{
    uint64_t deadline = clock_ms() + LINK_PATIENCE_MS;
    AUTO_BUF struct buf request = {0};
    int lock;

    message_begin(&request, MESSAGE_YIELD);
    message_put_number(&request, TAG_FORCE, force);
    while ((lock = state_lock(state, error)) == -EWOULDBLOCK && clock_ms() < deadline) {
        AUTO_LINK struct link link = LINK_NONE;
        struct message reply;

        if (link_connect(&link, state->path, NULL) == 0 &&
            link_ask(&link, &request, -1, &reply, error) == -EREMOTE)
            return -EREMOTE;
        poll(NULL, 0, 10);
    }
    return lock;
}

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

/* It will serve other runs too, so it keeps none of this one's limits and signal settings. */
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
