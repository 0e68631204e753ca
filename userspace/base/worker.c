#include "base/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "base/worker_server.h"

enum {
    RUNNING_ALIKE_MAX = 4, /* workers with one job and one user */
    TURN_MS = 2,
    LONG_JOB_TURN_PACKETS = 8,
    ERRNO_MAX = 4095,
    GOES_ON = 1, /* in place of a job's result */
};

struct worker {
    struct worker *next;
    struct worker_call call; /* its pointers to the request, user and descriptors are stale */
    uid_t uid;

    /* While it is queued: its end of the socket, the request, and the caller's descriptors. */
    int fds[MESSAGE_FDS_MAX];
    size_t fd_count;
    bool running;
    int start_failure;

    int socket, pidfd;
    uint64_t deadline, packets;
    struct buf message;
};

static struct {
    struct worker *all; /* oldest first */
    int epoll, timer;
} pool = {.epoll = -1, .timer = -1};

int workers_fd(void)
{
    if (pool.epoll < 0) {
        pool.epoll = epoll_create1(EPOLL_CLOEXEC);
        pool.timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
        epoll_ctl(pool.epoll, EPOLL_CTL_ADD, pool.timer, &(struct epoll_event){.events = EPOLLIN});
    }
    return pool.epoll;
}

static struct worker *first_due(void)
{
    struct worker *first = NULL;

    for (struct worker *worker = pool.all; worker; worker = worker->next) {
        if (worker->running && (!first || worker->deadline < first->deadline))
            first = worker;
    }
    return first;
}

static void set_timer(void)
{
    const struct worker *first = first_due();
    uint64_t at = first ? first->deadline : 0;
    struct itimerspec when = {.it_value = {(time_t)(at / 1000), (long)(at % 1000 * NS_PER_MS)}};

    timerfd_settime(pool.timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void close_unsent(struct worker *worker)
{
    while (worker->fd_count)
        close_fd(&worker->fds[--worker->fd_count]);
}

/* A job that cannot start is due at once, so that its failure is reported like any other. */
static void run(struct worker *worker)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = worker};
    int r = worker->start_failure ?: worker_server_submit(worker->fds, worker->fd_count);

    if (r == 0 && epoll_ctl(workers_fd(), EPOLL_CTL_ADD, worker->socket, &event) < 0)
        r = -errno;
    close_unsent(worker);
    worker->running = true;
    worker->start_failure = r;
    worker->deadline = clock_ms() + (r < 0 ? 0 : worker->call.job->deadline_ms);
}

/* Runs the queued jobs of one kind and user that there is room for. */
static void run_queued(const struct worker_job *job, uid_t uid)
{
    unsigned running = 0;

    for (struct worker *worker = pool.all; worker && running < RUNNING_ALIKE_MAX;
         worker = worker->next) {
        if (worker->call.job != job || worker->uid != uid)
            continue;
        if (!worker->running)
            run(worker);
        running++;
    }
    set_timer();
}

/* The request goes in a file, so that one of any size is handed over without waiting. */
static int write_request(const struct worker_call *call, const struct user *user)
{
    AUTO_CLOSE int file = memfd_create("picket-job", MFD_CLOEXEC);
    AUTO_BUF struct buf bytes = {0};
    int r;

    if (file < 0)
        return -errno;
    pack_string(&bytes, call->job->name);
    pack_number(&bytes, user->uid);
    pack_number(&bytes, user->gid);
    pack_number(&bytes, user->group_count);
    pack_bytes(&bytes, user->groups, user->group_count * sizeof(gid_t));
    if (call->request)
        buf_append(&bytes, call->request->data, call->request->size);
    r = write_all(file, bytes.data, bytes.size);
    lseek(file, 0, SEEK_SET);
    return r ?: take_fd(&file);
}

static int prepare(struct worker *worker, const struct worker_call *call, const struct user *user)
{
    int pair[2];
    int fd;

    if (call->fd_count > WORKER_FDS_MAX)
        return -EINVAL;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    worker->socket = pair[0];
    worker->fds[worker->fd_count++] = pair[1];
    if ((fd = write_request(call, user)) < 0)
        return fd;
    worker->fds[worker->fd_count++] = fd;
    for (size_t i = 0; i < call->fd_count; i++) {
        if ((fd = fcntl(call->fds[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return -errno;
        worker->fds[worker->fd_count++] = fd;
    }
    return fcntl(worker->socket, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

struct worker *worker_start(const struct worker_call *call)
{
    static const struct user nobody = {.uid = NOBODY_ID, .gid = NOBODY_ID};
    const struct user *user = call->user ?: &nobody;
    struct worker *worker = xcalloc(1, sizeof(*worker));
    struct worker **last = &pool.all;

    workers_fd();
    *worker = (struct worker){.call = *call, .uid = user->uid, .socket = -1, .pidfd = -1};
    worker->start_failure = prepare(worker, call, user);
    while (*last)
        last = &(*last)->next;
    *last = worker;
    run_queued(call->job, user->uid);
    return worker;
}

static void release(struct worker *worker)
{
    struct worker **at = &pool.all;

    while (*at != worker)
        at = &(*at)->next;
    *at = worker->next;
    /* A worker that has yet to send its pidfd exits when it finds the socket closed. */
    if (worker->pidfd >= 0)
        pidfd_send_signal(worker->pidfd, SIGKILL, NULL, 0);
    epoll_ctl(pool.epoll, EPOLL_CTL_DEL, worker->socket, NULL);
    close_fd(&worker->pidfd);
    close_fd(&worker->socket);
    close_unsent(worker);
    buf_free(&worker->message);
}

void worker_cancel(struct worker *worker)
{
    release(worker);
    run_queued(worker->call.job, worker->uid);
    free(worker);
}

static void finish(struct worker *worker, int result, const struct error *error)
{
    release(worker);
    run_queued(worker->call.job, worker->uid);
    worker->call.done(worker->call.context, result, error);
    free(worker);
}

static int garbage(const struct worker *worker, struct error *error)
{
    return error_set(error, EPROTO, "the worker that %s gave a malformed answer",
                     worker->call.job->name);
}

static int take_message(struct worker *worker, int fd, struct error *error)
{
    struct unpacker in = {.rest = {worker->message.data, worker->message.size}};
    int r = worker->call.receive ? worker->call.receive(worker->call.context, &in, fd, error)
                                 : garbage(worker, error);

    worker->message.size = 0;
    if (in.failed || (r < 0 ? !*error->message : !unpack_done(&in)))
        return garbage(worker, error);
    return r < 0 ? r : GOES_ON;
}

static int take_result(const struct worker *worker, struct text packet, struct error *error)
{
    struct unpacker in = {.rest = packet};
    int code = (int)unpack_number(&in, ERRNO_MAX);
    const char *cause = unpack_string(&in);

    if (!unpack_done(&in) || !cause || worker->message.size)
        return garbage(worker, error);
    if (code && !*cause)
        return error_errno(error, code, "the worker that %s failed", worker->call.job->name);
    return code ? error_set(error, code, "%s", cause) : 0;
}

/* Returns GOES_ON or the job's result. */
static int take_packet(struct worker *worker, struct text packet, int *fd, struct error *error)
{
    struct text body = {packet.data + 1, packet.size - 1};

    /* The first packet is sent before the worker has read anything that a stranger chose. */
    if (*packet.data == WORKER_STARTED && worker->pidfd < 0 && *fd >= 0) {
        worker->pidfd = take_fd(fd);
        return GOES_ON;
    }
    if (*packet.data == WORKER_RESULT)
        return take_result(worker, body, error);
    if ((*packet.data != WORKER_PART && *packet.data != WORKER_MESSAGE) ||
        worker->message.size + body.size > WORKER_MESSAGE_MAX)
        return garbage(worker, error);
    buf_append(&worker->message, body.data, body.size);
    return *packet.data == WORKER_PART ? GOES_ON : take_message(worker, *fd, error);
}

static int read_packets(struct worker *worker, struct error *error)
{
    const uint64_t until = clock_ms() + TURN_MS;
    int r;

    do {
        char packet[WORKER_PACKET_MAX];
        int fds[MESSAGE_FDS_MAX] = {-1};
        size_t count;
        ssize_t size = receive_with_fds(worker->socket, packet, sizeof(packet), fds, &count);

        if (size == -EAGAIN)
            return GOES_ON;
        r = size > 0 ? take_packet(worker, (struct text){packet, (size_t)size}, fds, error)
                     : error_set(error, EIO,
                                 "the worker that %s crashed, ran out of memory or was killed",
                                 worker->call.job->name);
        while (count)
            close_fd(&fds[--count]);
        worker->packets++;
    } while (
        r == GOES_ON && clock_ms() < until &&
        (worker->packets < WORKER_LONG_JOB_PACKETS || worker->packets % LONG_JOB_TURN_PACKETS));
    return r;
}

static int time_out(const struct worker *worker, struct error *error)
{
    /* No worker was ever forked, so the server hangs. The next job starts another. */
    if (worker->pidfd < 0)
        worker_server_stop();
    return error_set(error, ETIMEDOUT, "the worker that %s did not finish within %g seconds",
                     worker->call.job->name, worker->call.job->deadline_ms / 1000.0);
}

/* Returns whether the job has ended, and the worker is freed. */
static bool serve(struct worker *worker)
{
    struct error error = {0};
    int r = worker->start_failure
                ? error_errno(&error, worker->start_failure, "cannot start the worker that %s",
                              worker->call.job->name)
                : read_packets(worker, &error);

    if (r == GOES_ON && clock_ms() >= worker->deadline)
        r = time_out(worker, &error);
    if (r != GOES_ON)
        finish(worker, r, &error);
    return r != GOES_ON;
}

void worker_wait(struct worker *worker)
{
    if (!worker->running)
        run(worker);
    do {
        uint64_t now = clock_ms();

        poll(&(struct pollfd){.fd = worker->socket, .events = POLLIN}, 1,
             (int)(MAX_OF(worker->deadline, now) - now));
    } while (!serve(worker));
}

void workers_serve(void)
{
    struct epoll_event event;
    struct worker *worker;

    /* epoll hands out the ready descriptors in turn, and the caller's loop runs between them. */
    if (epoll_wait(workers_fd(), &event, 1, 0) <= 0)
        return;
    if ((worker = event.data.ptr ?: first_due()))
        serve(worker);
    if (!event.data.ptr)
        set_timer();
}

void workers_stop(void)
{
    while (pool.all) {
        struct worker *worker = pool.all;

        release(worker);
        free(worker);
    }
    worker_server_stop();
}
