#include "daemon/main_loop.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/control/dispatch.h"
#include "daemon/control/health.h"
#include "daemon/control/metrics.h"
#include "daemon/control/repair.h"
#include "daemon/control/sinks.h"
#include "daemon/core/intake.h"
#include "daemon/reload.h"
#include "daemon/sessions/adopt.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/grant_masks.h"
#include "daemon/sessions/lifecycle.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/session.h"
#include "daemon/sessions/store.h"
#include "daemon/watch/attach.h"
#include "daemon/watch/pending.h"
#include "sensor/engine/upkeep.h"
#include "sensor/nscd.h"
#include "sensor/resolvers.h"

enum {
    /* Just under a second, so that the tick shares a wake with the rings' read each second. */
    TICK_MS = 900,
};

static struct loop_source signals, sensor, workers;
static uint64_t tick_at, heartbeat_at; /* the next tick, and the last heartbeat */

static void on_sensor(struct loop_source *source, uint32_t events)
{
    (void)source, (void)events;
    responder_maintain();
}

static void on_workers(struct loop_source *source, uint32_t events)
{
    (void)source, (void)events;
    workers_serve();
}

static void on_signal(struct loop_source *source, uint32_t events)
{
    struct signalfd_siginfo info;

    (void)events;
    if (read(source->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT) {
        collector.stopping = info.ssi_signo == SIGTERM ? "SIGTERM" : "SIGINT";
        return;
    }
    sinks_reopen();
    if (info.ssi_signo == SIGHUP && collector.is_daemon)
        reload_request();
}

int main_loop_open(struct error *error)
{
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGUSR1);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signals = (struct loop_source){signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK), EPOLLIN,
                                   on_signal};
    if (loop_add(&signals) < 0 || run_logs_listen() < 0)
        return error_errno(error, errno, "cannot set up the event loop");
    return 0;
}

int main_loop_listen(struct error *error)
{
    sensor = (struct loop_source){sensor_fd(collector.sensor), EPOLLIN, on_sensor};
    workers = (struct loop_source){workers_fd(), EPOLLIN, on_workers};
    if (intake_listen() < 0 || loop_add(&sensor) < 0 || loop_add(&workers) < 0)
        return error_errno(error, errno, "cannot set up the event loop");
    return 0;
}

static void tick(void)
{
    AUTO_BUF struct buf sign_of_life = {0};
    uint64_t now = clock_ms();

    tick_at = now + TICK_MS;
    systemd_notify("WATCHDOG=1");
    responder_maintain();
    repair_state();
    nscd_follow(collector.sensor);
    sinks_check();
    layers_sweep();
    control_resume();
    metrics_keep_open();
    message_begin(&sign_of_life, MESSAGE_NOTICE);
    for (struct session *session = session_first(); session; session = session->next) {
        grants_expire(session);
        if (session->unsaved)
            store_save_session(session);
        if (session->launcher && session->finish && !client_is_behind(session->launcher))
            client_send(session->launcher, &sign_of_life);
    }
    if (now + TICK_MS / 2 >= heartbeat_at + 1000 * collector.config.heartbeat_seconds) {
        heartbeat_at = now;
        health_announce();
    }
}

void main_loop_turn(unsigned most_ms)
{
    loop_wake_within(most_ms);
    intake_prepare_wait();
    loop_wait(intake_keep_up);
    intake_advance();
    adopt_advance();
}

void main_loop_run(void)
{
    heartbeat_at = clock_ms();
    loop_wake_within(0);
    while (!collector.stopping) {
        main_loop_turn(UINT32_MAX);
        resolvers_follow(collector.sensor);
        if (intake_stored_at() >= tick_at)
            tick();
        reload_advance();
        kills_advance();
        grant_masks_advance();
        pending_settle();
        containers_check();
        sessions_advance();
        clients_advance();
        if (!collector.is_daemon && !session_count() && !clients_expected())
            collector.stopping = collector.stopping ?: "it has no sessions";
    }
}
