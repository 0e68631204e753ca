/* The collector's event loop. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "daemon/announce.h"
#include "daemon/request.h"
#include "daemon/store.h"

enum {
    EVENTS_MAX = 64,
    TICK_MS = 1000,
    BREATH_MS = 50,
    /* After a small batch the rings are left to fill, since each journal block has a fixed cost. */
    REST_MS = 25,
    SMALL_BATCH = 128,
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

static void store_block(struct collector *collector)
{
    struct error error;
    bool failing = journal_commit(collector->journal, &error) < 0;

    /* The journal announces the gap itself, once it has room. */
    if (failing && !collector->journal_failing)
        say("events are being lost: %s", error.message);
    else if (!failing && collector->journal_failing)
        say("the journal can be written again");
    collector->journal_failing = failing;
}

void collect(struct collector *collector)
{
    struct detect_batch batch = detect_poll(collector->detect);
    uint64_t now;

    if (batch.events)
        store_block(collector);
    detect_stored(collector->detect);
    if (batch.commit)
        sensor_commit(collector->sensor);
    now = clock_ms();
    collector->committed = batch.commit;
    collector->collected_at = now;
    collector->read_at = now + (uint64_t)detect_timeout(collector->detect);
    collector->rest_until = 0;
    if (batch.events >= SMALL_BATCH)
        collector->read_at = now;
    else if (batch.events || !batch.commit)
        collector->rest_until = now + REST_MS;
}

void breathe(struct collector *collector)
{
    if (clock_ms() - collector->collected_at < BREATH_MS)
        return;
    collect(collector);
    systemd_notify("WATCHDOG=1");
}

static void on_rings(struct collector *collector, struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    restrain_on_trouble(collector);
    collector->read_at = 0;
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

int loop_listen(struct collector *collector, struct error *error)
{
    collector->rings = (struct watch){sensor_fd(collector->sensor), EPOLLIN, on_rings};
    collector->listener =
        (struct watch){state_listen(&collector->state, error), EPOLLIN, on_listener};
    if (collector->listener.fd < 0)
        return collector->listener.fd;
    if (watch_add(collector, &collector->rings) < 0 ||
        watch_add(collector, &collector->listener) < 0)
        return error_errno(error, errno, "cannot set up the event loop");
    return 0;
}

static void tick(struct collector *collector)
{
    AUTO_BUF struct buf sign_of_life = {0};
    uint64_t now = clock_ms();

    collector->tick_at = now + TICK_MS;
    systemd_notify("WATCHDOG=1");
    restrain_on_trouble(collector);
    journal_tick(collector->journal);
    sinks_check(collector);
    layers_sweep(collector);
    watch_change(collector, &collector->listener, EPOLLIN);
    watch_change(collector, &collector->metrics, EPOLLIN);
    message_begin(&sign_of_life, MESSAGE_NOTICE);
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];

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
    uint64_t until = MIN_OF(MIN_OF(collector->read_at, collector->tick_at), collector->wake_at);
    uint64_t now = clock_ms();
    bool resting = now < collector->rest_until;
    int count;

    watch_change(collector, &collector->rings, resting ? 0 : EPOLLIN);
    if (resting)
        until = MIN_OF(until, collector->rest_until);
    count = epoll_wait(collector->epoll, events, EVENTS_MAX, until > now ? (int)(until - now) : 0);
    collector->wake_at = UINT64_MAX;
    for (int i = 0; i < count && !collector->stopping; i++) {
        struct watch *watch = events[i].data.ptr;

        watch->ready(collector, watch, events[i].events);
        breathe(collector);
    }
}

void loop_run(struct collector *collector)
{
    while (!collector->stopping) {
        wait_and_dispatch(collector);
        if (clock_ms() >= collector->tick_at)
            tick(collector);
        if (clock_ms() >= collector->read_at)
            collect(collector);
        adopt_layers(collector, BREATH_MS);
        restrain_survivors(collector);
        sessions_advance(collector);
        requests_advance(collector);
        clients_reap(collector);
        if (!collector->is_daemon && !collector->session_count && !clients_expected(collector))
            collector->stopping = collector->stopping ?: "it has no sessions";
    }
}
