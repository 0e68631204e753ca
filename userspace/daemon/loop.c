/* The collector's event loop. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "daemon/announce.h"
#include "daemon/repair.h"
#include "daemon/request.h"
#include "daemon/store.h"
#include "sensor/nscd.h"
#include "sensor/resolvers.h"

enum {
    EVENTS_MAX = 64,
    /* The rings are read each second, and the tick follows that read, so that one wake does both.
     */
    TICK_MS = 900,
    BREATH_MS = 50,
};

int watch_add(struct collector *collector, struct watch *watch)
{
    struct epoll_event event = {watch->events, {.ptr = watch}};

    return epoll_ctl(collector->epoll, EPOLL_CTL_ADD, watch->fd, &event) < 0 ? -errno : 0;
}

void watch_change(struct collector *collector, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {events, {.ptr = watch}};

    if (watch->fd >= 0 && watch->events != events &&
        epoll_ctl(collector->epoll, EPOLL_CTL_MOD, watch->fd, &event) == 0)
        watch->events = events;
}

void wake_within(struct collector *collector, unsigned ms)
{
    collector->wake_at = MIN_OF(collector->wake_at, clock_ms() + ms);
}

void breathe(struct collector *collector)
{
    if (clock_ms() - collector->collected_at < BREATH_MS)
        return;
    collect(collector);
    systemd_notify("WATCHDOG=1");
}

static void on_upkeep(struct collector *collector, struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    restrain_on_trouble(collector);
}

static void on_listener(struct collector *collector, struct watch *watch, uint32_t events)
{
    (void)events;
    clients_accept(collector, watch, request_serve);
}

static void on_sink_news(struct collector *collector, struct watch *watch, uint32_t events)
{
    eventfd_t count;

    (void)collector;
    (void)events;
    eventfd_read(watch->fd, &count);
}

static void on_signal(struct collector *collector, struct watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;

    (void)events;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT) {
        collector->stopping = info.ssi_signo == SIGTERM ? "SIGTERM" : "SIGINT";
        return;
    }
    sinks_reopen(collector);
    if (info.ssi_signo == SIGHUP && collector->is_daemon) {
        systemd_notify("RELOADING=1");
        daemon_reload(collector);
        systemd_notify("READY=1");
    }
}

/* Call it before any thread starts, since threads inherit the mask. */
int loop_open(struct collector *collector, struct error *error)
{
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGUSR1);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    collector->epoll = epoll_create1(EPOLL_CLOEXEC);
    collector->signals =
        (struct watch){signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK), EPOLLIN, on_signal};
    collector->sink_news =
        (struct watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), EPOLLIN, on_sink_news};
    if (watch_add(collector, &collector->signals) < 0 ||
        watch_add(collector, &collector->sink_news) < 0)
        return error_errno(error, errno, "cannot set up the event loop");
    return 0;
}

int loop_open_socket(struct collector *collector, struct error *error)
{
    int r = state_listen(&collector->state, error);

    if (r < 0)
        return r;
    if (collector->listener.fd >= 0)
        epoll_ctl(collector->epoll, EPOLL_CTL_DEL, collector->listener.fd, NULL);
    close_fd(&collector->listener.fd);
    collector->listener = (struct watch){r, EPOLLIN, on_listener};
    r = watch_add(collector, &collector->listener);
    return r < 0 ? error_errno(error, r, "cannot set up the event loop") : 0;
}

int loop_listen(struct collector *collector, struct error *error)
{
    collector->upkeep = (struct watch){sensor_fd(collector->sensor), EPOLLIN, on_upkeep};
    if (intake_listen(collector) < 0 || watch_add(collector, &collector->upkeep) < 0)
        return error_errno(error, errno, "cannot set up the event loop");
    return loop_open_socket(collector, error);
}

static void tick(struct collector *collector)
{
    AUTO_BUF struct buf sign_of_life = {0};
    uint64_t now = clock_ms();

    collector->tick_at = now + TICK_MS;
    systemd_notify("WATCHDOG=1");
    restrain_on_trouble(collector);
    repair_state(collector);
    nscd_follow(collector->sensor);
    sinks_check(collector);
    layers_sweep(collector);
    watch_change(collector, &collector->listener, EPOLLIN);
    metrics_keep_open(collector);
    watch_change(collector, &collector->metrics, EPOLLIN);
    message_begin(&sign_of_life, MESSAGE_NOTICE);
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];

        grants_expire(collector, session);
        if (session->unsaved)
            store_save_session(collector, session);
        if (session->launcher && session->finish && !client_is_behind(session->launcher))
            client_send(collector, session->launcher, &sign_of_life);
    }
    if (now + TICK_MS / 2 >= collector->heartbeat_at) {
        collector->heartbeat_at = now + 1000 * collector->config.heartbeat_seconds;
        announce_heartbeat(collector);
    }
}

static void wait_and_dispatch(struct collector *collector)
{
    struct epoll_event events[EVENTS_MAX];
    uint64_t until = MIN_OF(intake_prepare_wait(collector), collector->wake_at);
    uint64_t now = clock_ms();
    int count;

    count = epoll_wait(collector->epoll, events, EVENTS_MAX, until > now ? (int)(until - now) : 0);
    collector->wake_at = UINT64_MAX;
    now = clock_ms();
    for (int i = 0; i < count && !collector->stopping; i++) {
        struct watch *watch = events[i].data.ptr;

        watch->ready(collector, watch, events[i].events);
        if (clock_ms() - now >= BREATH_MS)
            breathe(collector);
    }
}

void loop_run(struct collector *collector)
{
    while (!collector->stopping) {
        wait_and_dispatch(collector);
        resolvers_follow(collector->sensor);
        intake_advance(collector);
        if (collector->collected_at >= collector->tick_at)
            tick(collector);
        adopt_layers(collector, BREATH_MS);
        restrain_survivors(collector);
        sessions_advance(collector);
        requests_advance(collector);
        clients_reap(collector);
        if (!collector->is_daemon && !collector->session_count && !clients_expected(collector))
            collector->stopping = collector->stopping ?: "it has no sessions";
    }
}
