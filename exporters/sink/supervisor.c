#include "exporters/sink/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/deadline.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/thread.h"
#include "exporters/sink/protocol.h"
#include "exporters/sink/timeout.h"

enum {
    PAUSE_LEAST_MS = 50,
    PAUSE_MOST_MS = 5000,
    HEALTHY_AFTER_MS = 10000, /* an exporter that has lived this long resets the pause */
    MISSED_HEARTBEATS_MAX = 3,
    MISSED_AT_START_MAX = 30,
    UNUSED_HEARTBEATS_MAX = 5,
    EXIT_WAIT_MS = 2000,
};

enum phase {
    PHASE_OFF,
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_PAUSED,
    PHASE_RETIRING, /* the exporter has had no sink for a while, and is being ended */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    enum phase phase;
    bool stopping;
    int control;        /* while the phase is PHASE_RUNNING */
    struct error cause; /* how the last exporter ended */
    int *sockets;       /* of the running exporter's workers */
    size_t socket_count;
    unsigned unused_heartbeats; /* since the exporter last had a sink */
} supervisor = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void set_phase_locked(enum phase phase)
{
    supervisor.phase = phase;
    pthread_cond_broadcast(&supervisor.changed);
}

/* The collector's environment may be a user's, with secrets. The exporter gets what libraries read.
 */
static char **filter_environment(void)
{
    static const char *const prefixes[] = {
        "TZ=",          "SSL_CERT_",    "OPENSSL_",         "KRB5",          "SASL_",
        "RES_OPTIONS=", "LOCALDOMAIN=", "http_proxy=",      "https_proxy=",  "HTTPS_PROXY=",
        "no_proxy=",    "NO_PROXY=",    "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=",
    };
    char **kept = NULL;
    size_t count = 0;

    for (char **variable = environ; *variable; variable++) {
        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
            if (starts_with(*variable, prefixes[i]))
                *ARRAY_PUSH(kept, count) = *variable;
        }
    }
    *ARRAY_PUSH(kept, count) = NULL;
    return kept;
}

/*
 * The exporter inherits this thread's signal mask, which blocks everything. So a signal to all of
 * picket's processes ends only the collector, which first lets the sinks catch up.
 */
static int spawn(int control, pid_t *pid)
{
    const char *argv[] = {"picket", EXPORTER_COMMAND, NULL};
    AUTO_FREE char **environment = filter_environment();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int r;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    r = posix_spawn_file_actions_adddup2(&actions, control, EXPORTER_CONTROL_FD)
            ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0)
            ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO)
            ?: posix_spawn_file_actions_addclosefrom_np(&actions, EXPORTER_CONTROL_FD + 1)
            ?: posix_spawn(pid, "/proc/self/exe", &actions, &attributes, (char **)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

/* It does not wait for the lock, which a proxy may hold while the exporter is stopped. */
static bool retire_if_unused(void)
{
    bool retires;

    if (pthread_mutex_trylock(&supervisor.lock) != 0)
        return false;
    retires = !supervisor.socket_count && ++supervisor.unused_heartbeats > UNUSED_HEARTBEATS_MAX;
    if (retires)
        set_phase_locked(PHASE_RETIRING);
    pthread_mutex_unlock(&supervisor.lock);
    return retires;
}

/*
 * Returns when the exporter must go, with `cause` set if the exit status will not explain it.
 * Missed heartbeats are counted instead of timed, so that a suspended machine is no reason.
 */
static void await_failure(int control, struct error *cause)
{
    char message[sizeof(cause->message)];

    for (unsigned patience = MISSED_AT_START_MAX; patience; patience--) {
        ssize_t n;

        if (poll(&(struct pollfd){control, POLLIN, 0}, 1, EXPORTER_HEARTBEAT_MS) <= 0)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): trylock had failed */
        if ((n = recv(control, message, sizeof(message), 0)) <= 0)
            return;
        if (message[0]) {
            error_format(cause, 0, "the exporter cannot start: %.*s", (int)n, message);
            return;
        }
        if (retire_if_unused())
            return;
        patience = MISSED_HEARTBEATS_MAX + 1;
    }
    error_format(cause, 0, "the exporter stopped answering, and was killed");
}

/*
 * A thread that is stuck in a filesystem delays the exit, but will run no more of the exporter's
 * code. So the wait is bounded, and the next call collects that process.
 */
static void kill_and_reap(pid_t pid, struct error *cause)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    int status = 0;

    kill(pid, SIGKILL);
    poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, EXIT_WAIT_MS);
    if (waitpid(pid, &status, WNOHANG) != pid)
        status = W_EXITCODE(0, SIGKILL);
    while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0)
        continue;
    if (cause->message[0])
        return;
    if (WIFSIGNALED(status))
        error_format(cause, 0, "the exporter was killed by signal %d", WTERMSIG(status));
    else
        error_format(cause, 0, "the exporter exited with status %d", WEXITSTATUS(status));
}

static void publish(int control)
{
    HOLD(&supervisor.lock);

    supervisor.control = control;
    if (supervisor.stopping)
        shutdown(control, SHUT_RDWR);
    set_phase_locked(PHASE_RUNNING);
}

/* Wakes every proxy, even if the dead exporter's descriptors have not been closed yet. */
static void withdraw(const struct error *cause)
{
    HOLD(&supervisor.lock);

    while (supervisor.socket_count)
        shutdown(supervisor.sockets[--supervisor.socket_count], SHUT_RDWR);
    free(take_ptr(supervisor.sockets));
    supervisor.cause = *cause;
    if (supervisor.phase != PHASE_RETIRING)
        set_phase_locked(PHASE_PAUSED);
}

static void run_exporter(struct error *cause)
{
    int pair[2] = {-1, -1};
    pid_t pid = 0;
    int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -errno
                                                                            : spawn(pair[1], &pid);

    close_fd(&pair[1]);
    if (r < 0) {
        error_format(cause, -r, "cannot start the exporter");
    } else {
        publish(pair[0]);
        await_failure(pair[0], cause);
        /* A proxy may hold the lock while it waits for room in this socket. */
        shutdown(pair[0], SHUT_RDWR);
        kill_and_reap(pid, cause);
    }
    withdraw(cause);
    close_fd(&pair[0]);
}

/* Returns false if there is to be no next exporter. */
static bool pause_before_restart(unsigned pause_ms)
{
    HOLD(&supervisor.lock);
    const struct timespec until = timespec_after(CLOCK_MONOTONIC, pause_ms);

    if (supervisor.phase == PHASE_RETIRING && !supervisor.stopping) {
        pthread_detach(supervisor.thread);
        set_phase_locked(PHASE_OFF);
        return false;
    }
    while (!supervisor.stopping && pthread_cond_clockwait(&supervisor.changed, &supervisor.lock,
                                                          CLOCK_MONOTONIC, &until) == 0)
        continue;
    if (!supervisor.stopping)
        set_phase_locked(PHASE_STARTING);
    return !supervisor.stopping;
}

/* The kernel kills the exporter when this thread ends, and so when the collector dies. */
static void *supervise(void *unused)
{
    for (unsigned pause_ms = 0;;) {
        uint64_t started = clock_ms();
        struct error cause = {0};

        run_exporter(&cause);
        if (!pause_ms || clock_ms() - started >= HEALTHY_AFTER_MS)
            pause_ms = PAUSE_LEAST_MS;
        else
            pause_ms = MIN_OF(2 * pause_ms, (unsigned)PAUSE_MOST_MS);
        if (!pause_before_restart(pause_ms))
            return unused;
        say("%s; starting another", cause.message);
    }
}

static int start_thread_locked(struct error *error)
{
    int r = thread_start(&supervisor.thread, supervise, NULL);

    if (r < 0)
        return error_errno(error, r, "cannot start the exporter");
    set_phase_locked(PHASE_STARTING);
    return 0;
}

int exporter_connect(struct error *error)
{
    HOLD(&supervisor.lock);
    int pair[2];
    ssize_t sent;
    int r;

    while (supervisor.phase == PHASE_RETIRING)
        pthread_cond_wait(&supervisor.changed, &supervisor.lock);
    supervisor.unused_heartbeats = 0;
    if (supervisor.stopping)
        return error_set(error, ESHUTDOWN, "the collector is stopping");
    if (supervisor.phase == PHASE_OFF && (r = start_thread_locked(error)) < 0)
        return r;
    while (supervisor.phase == PHASE_STARTING)
        pthread_cond_wait(&supervisor.changed, &supervisor.lock);
    if (supervisor.phase != PHASE_RUNNING)
        return error_set(error, EAGAIN, "%s", supervisor.cause.message);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot reach the exporter");
    sent = send_with_fds(supervisor.control, "", 1, &pair[1], 1);
    close(pair[1]);
    /* If the exporter has just died, the caller finds the socket closed, and then learns why. */
    if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET) {
        close(pair[0]);
        return error_errno(error, (int)sent, "cannot reach the exporter");
    }
    *ARRAY_PUSH(supervisor.sockets, supervisor.socket_count) = pair[0];
    return pair[0];
}

static int *find_locked(int socket)
{
    for (size_t i = 0; i < supervisor.socket_count; i++) {
        if (supervisor.sockets[i] == socket)
            return &supervisor.sockets[i];
    }
    return NULL;
}

static void forget(int socket)
{
    HOLD(&supervisor.lock);
    int *entry = find_locked(socket);

    if (entry)
        *entry = supervisor.sockets[--supervisor.socket_count];
}

void exporter_disconnect(int socket)
{
    forget(socket);
    /* This can block, if a user's descriptor is still in the socket. */
    close(socket);
}

static void await_death(int socket, struct error *cause)
{
    HOLD(&supervisor.lock);

    if (find_locked(socket))
        shutdown(supervisor.control, SHUT_RDWR);
    while (find_locked(socket))
        pthread_cond_wait(&supervisor.changed, &supervisor.lock);
    *cause = supervisor.cause;
}

void exporter_abandon(int socket, struct error *cause)
{
    await_death(socket, cause);
    close(socket);
}

/* Returns whether there is a thread to wait for. */
static bool ask_to_stop(void)
{
    HOLD(&supervisor.lock);

    supervisor.stopping = true;
    if (supervisor.phase == PHASE_RUNNING)
        shutdown(supervisor.control, SHUT_RDWR);
    pthread_cond_broadcast(&supervisor.changed);
    return supervisor.phase != PHASE_OFF;
}

void exporter_stop(void)
{
    if (ask_to_stop())
        pthread_join(supervisor.thread, NULL);
    HOLD(&supervisor.lock);
    set_phase_locked(PHASE_OFF);
}
