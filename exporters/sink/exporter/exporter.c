#include "exporters/sink/exporter/exporter.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/confine.h"
#include "base/deadline.h"
#include "base/io.h"
#include "base/thread.h"
#include "exporters/sink/exporter/channel.h"
#include "exporters/sink/exporter/kafka.h"
#include "exporters/sink/exporter/worker.h"

static bool is_started_by_collector(void)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(EXPORTER_CONTROL_FD, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == getppid();
}

/* Each sink is a thread, which counts against the limit of processes that all of `nobody` share. */
static void raise_thread_limit(void)
{
    struct rlimit limit;

    if (setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0 &&
        getrlimit(RLIMIT_NPROC, &limit) == 0)
        setrlimit(RLIMIT_NPROC, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* A change of uid clears the parent-death signal, so that is set afterwards. */
static int confine(struct error *error)
{
    const unsigned allowed = CONFINE_READS | CONFINE_LOGS | CONFINE_SOCKETS | CONFINE_THREADS;
    int r;

    prctl(PR_SET_NAME, "picket-exporter");
    raise_thread_limit();
    if (chdir("/") < 0)
        return error_errno(error, errno, "cannot leave the state folder");
    if ((r = confine_rights(NULL, allowed, error)) < 0)
        return r;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !is_started_by_collector())
        return error_set(error, ESRCH, "the collector is gone");
    return confine_system_calls(allowed, error);
}

static void *run_worker(void *argument)
{
    AUTO_CLOSE int channel = (int)(intptr_t)argument;

    sink_worker_run(channel);
    return NULL;
}

static void start_worker(int channel)
{
    struct sink_request refusal = {.kind = TELL_REFUSED};
    pthread_t thread;
    int r = thread_start(&thread, run_worker, (void *)(intptr_t)channel);

    if (r == 0) {
        pthread_detach(thread);
        return;
    }
    refusal.number = (uint64_t)-error_errno(&refusal.error, r, "cannot start a sink's thread");
    channel_tell(channel, &refusal);
    close(channel);
}

/* Returns when the collector has closed the control socket. No sink can block this thread. */
static void serve_collector(void)
{
    for (uint64_t heartbeat_at = 0;;) {
        struct pollfd control = {EXPORTER_CONTROL_FD, POLLIN, 0};
        uint64_t now = clock_ms();
        int fds[MESSAGE_FDS_MAX];
        size_t count;
        char byte;

        if (now >= heartbeat_at) {
            send(control.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
            heartbeat_at = now + EXPORTER_HEARTBEAT_MS;
        }
        if (poll(&control, 1, (int)(heartbeat_at - now)) <= 0)
            continue;
        if (receive_with_fds(control.fd, &byte, 1, fds, &count) <= 0)
            return;
        if (count)
            start_worker(fds[0]);
    }
}

int exporter_main(void)
{
    struct error error;

    if (!is_started_by_collector()) {
        say("only the collector starts this");
        return EXIT_PICKET_FAILED;
    }
    if (kafka_prepare_kerberos(&error) < 0 || confine(&error) < 0) {
        send(EXPORTER_CONTROL_FD, error.message, strlen(error.message), MSG_NOSIGNAL);
        return EXIT_PICKET_FAILED;
    }
    serve_collector();
    /* Workers may still be running, so the libraries' exit handlers must not. */
    _exit(0);
}
