/* From a session's last exit to its stop event, its summary, and the freeing of its slot. */
#include <signal.h>

#include "daemon/announce.h"
#include "daemon/client.h"
#include "daemon/health.h"
#include "daemon/lobby.h"
#include "daemon/members.h"
#include "daemon/store.h"
#include "sensor/arrivals.h"

enum {
    FLUSH_MS = 3000,
    LAUNCHER_CHECK_MS = 100,
};

static void start_flush(struct collector *collector, struct session *session)
{
    detect_session_flush(session->detect);
    collector->read_at = 0;
}

void session_finish(struct collector *collector, struct session *session)
{
    session->finish = FINISH_FLUSHING;
    if (session->phase == PHASE_RUNNING)
        start_flush(collector, session);
}

static const char *stop_reason(const struct collector *collector, const struct session *session)
{
    if (session->in_kernel && session->live->lobby)
        return "unwatched";
    if (session->in_kernel)
        return session->killed ? "killed" : "exited";
    return text_equal(message_text(&session->facts, TAG_BOOT), collector->host.boot_id) ? "unloaded"
                                                                                        : "reboot";
}

static void announce_stop(struct collector *collector, struct session *session)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_BUF struct buf summary = {0};

    detect_session_summary(session->detect, &summary);
    for (size_t i = 0; i < summary.size; i++) {
        if (summary.data[i] == '\n')
            summary.data[i] = '\0';
    }
    fields_add_string(&fields, "reason", stop_reason(collector, session));
    fields_add_counters(&fields, detect_session_counters(session->detect));
    fields_add_list(&fields, "summary", (struct text){summary.data, summary.size});
    if (session_origin(session) == ORIGIN_WATCH) {
        announce(collector, session, EVENT_STOP, SEVERITY_INFO, &fields, "Watch ended");
        return;
    }
    announce(collector, session, EVENT_STOP, session->in_kernel ? SEVERITY_INFO : SEVERITY_MEDIUM,
             &fields,
             session->in_kernel ? "Session ended"
                                : "Session was lost with the kernel's state, as were any events "
                                  "that waited there");
}

static void put_caveats(struct buf *out, const struct collector *collector,
                        const struct session *session)
{
    AUTO_HEALTH struct health health = health_assess(collector, NULL);
    const char *journal = health_problem(&health, PROBLEM_JOURNAL);

    if (session->notices_dropped)
        message_printf(out, TAG_NOTE, "%llu more denials or alerts were recorded, and not shown",
                       (unsigned long long)session->notices_dropped);
    if (session->phase == PHASE_RUNNING)
        message_printf(out, TAG_NOTE,
                       "processes outlive the command, still confined and recorded; "
                       "'picket kill %s%s' ends them",
                       session->name, collector->state_option);
    if (session->log.trouble)
        message_printf(out, TAG_NOTE,
                       "the log is incomplete: %s; 'picket events --session %s%s' has every event",
                       session->log.trouble, session->name, collector->state_option);
    if (journal)
        message_put_string(out, TAG_NOTE, journal);
}

static void send_summary(struct collector *collector, struct session *session)
{
    struct client *launcher = session->launcher;
    AUTO_BUF struct buf message = {0};
    AUTO_BUF struct buf lines = {0};
    char *rest;

    detect_session_summary(session->detect, &lines);
    message_begin(&message, MESSAGE_SUMMARY);
    rest = buf_string(&lines);
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        message_put_string(&message, TAG_NOTE, line);
    put_caveats(&message, collector, session);
    session->launcher = NULL;
    launcher->session = NULL;
    if (collector->is_daemon || session->phase != PHASE_STOPPED || collector->session_count > 1 ||
        clients_expected(collector)) {
        client_answer(collector, launcher, &message);
        return;
    }
    /* The connection closes last of all, which tells the launcher that nothing is left. */
    message_put_number(&message, TAG_CLOSING, 1);
    client_send(collector, launcher, &message);
    collector->stopping = "its last session ended";
}

static bool awaits_launcher(struct collector *collector, struct session *session)
{
    pid_t pid = (pid_t)message_number(&session->facts, TAG_LAUNCHER, 0);

    if (session->launcher_due && (clock_ms() >= session->launcher_due || !pid || kill(pid, 0) < 0))
        session->launcher_due = 0;
    if (session->launcher_due)
        wake_within(collector, LAUNCHER_CHECK_MS);
    return session->launcher_due != 0;
}

static void remove_session(struct collector *collector, struct session *session)
{
    uint32_t slot = session->slot;
    bool in_kernel = session->in_kernel;

    if (session->frozen) {
        CLEANUP(table_free) struct table ids = {0};

        table_put(&ids, session->id, session);
        members_thaw(&ids, NULL);
    }
    /* Its file goes last: a crash before that leaves a session that is known to have stopped. */
    if (in_kernel) {
        sensor_unbind(collector->sensor, session_anchor(session), session->id);
        grants_end(collector, session);
        sensor_session_end(collector->sensor, slot);
    }
    store_forget_session(collector, session);
    session_free(collector, session);
    wake_within(collector, 0);
}

static void advance_stopped(struct collector *collector, struct session *session)
{
    if (awaits_launcher(collector, session)) {
        run_log_want(&session->log);
        return;
    }
    if (!run_log_settled(collector, session))
        return;
    run_log_close(&session->log, 0);
    if (session->launcher && !session->finish)
        return;
    if (session->launcher)
        send_summary(collector, session);
    remove_session(collector, session);
}

/* The command has ended, and other members have not. */
static void advance_outlived(struct collector *collector, struct session *session)
{
    if (session->finish == FINISH_FLUSHING && detect_session_flushed(session->detect)) {
        session->finish = FINISH_LOGGING;
        run_log_want(&session->log);
    }
    if (session->finish == FINISH_LOGGING && run_log_settled(collector, session))
        send_summary(collector, session);
}

static void advance(struct collector *collector, struct session *session)
{
    switch (session->phase) {
    case PHASE_RUNNING:
        if (session->is_watching) {
            session->killed &= session_tasks(session) != 0;
        } else if (!session_tasks(session) && !session->children &&
                   (!session->in_kernel ||
                    sensor_session_close(collector->sensor, session->slot))) {
            session->phase = PHASE_DRAINING;
            start_flush(collector, session);
        } else if (session->launcher && session->finish) {
            advance_outlived(collector, session);
        }
        break;
    case PHASE_DRAINING:
        if (detect_session_flushed(session->detect)) {
            session->phase = PHASE_STOPPING;
            announce_stop(collector, session);
            start_flush(collector, session);
        }
        break;
    case PHASE_STOPPING:
        if (!detect_session_flushed(session->detect) || !collector->committed)
            break;
        session->phase = PHASE_STOPPED;
        run_log_want(&session->log);
        wake_within(collector, 0);
        break;
    case PHASE_STOPPED:
        if (!session->children)
            advance_stopped(collector, session);
        break;
    }
}

void sessions_advance(struct collector *collector)
{
    arrivals_settle(collector);
    containers_check(collector);
    for (size_t i = collector->session_count; i--;)
        advance(collector, collector->sessions[i]);
}

void sessions_flush(struct collector *collector)
{
    uint64_t deadline = clock_ms() + FLUSH_MS;
    bool flushed;

    detect_session_flush(collector->own);
    for (size_t i = 0; i < collector->session_count; i++)
        detect_session_flush(collector->sessions[i]->detect);
    do {
        collect(collector);
        flushed = detect_session_flushed(collector->own);
        for (size_t i = 0; i < collector->session_count; i++)
            flushed &= detect_session_flushed(collector->sessions[i]->detect);
    } while (!flushed && clock_ms() < deadline && usleep(1000) == 0);
}
