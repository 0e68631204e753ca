#include "daemon/sessions/lifecycle.h"

#include <signal.h>

#include "daemon/core/intake.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/store.h"
#include "sensor/attach.h"
#include "sensor/engine/sessions.h"

enum {
    FLUSH_MS = 3000,
    LAUNCHER_CHECK_MS = 100,
};

static void start_flush(struct session *session)
{
    ingest_session_flush(session->ingest);
    intake_read_soon();
}

void session_finish(struct session *session)
{
    session->finish = FINISH_FLUSHING;
    if (session->phase == PHASE_RUNNING)
        start_flush(session);
}

static const char *stop_reason(const struct session *session)
{
    if (session->in_kernel && session->live->holding)
        return "unwatched";
    if (session->in_kernel)
        return session->killed ? "killed" : "exited";
    return text_equal(text_of(session->spec.boot_id), collector.host.boot_id) ? "unloaded"
                                                                              : "reboot";
}

static void announce_stop(struct session *session)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_BUF struct buf summary = {0};

    ingest_session_summary(session->ingest, &summary);
    for (size_t i = 0; i < summary.size; i++) {
        if (summary.data[i] == '\n')
            summary.data[i] = '\0';
    }
    fields_add_string(&fields, FIELD_REASON, stop_reason(session));
    fields_add_counters(&fields, ingest_session_counters(session->ingest));
    fields_add_list(&fields, FIELD_SUMMARY, (struct text){summary.data, summary.size});
    if (session->spec.origin == ORIGIN_WATCH) {
        announce(session, EVENT_STOP, SEVERITY_INFO, &fields, "Watch ended");
        return;
    }
    announce(session, EVENT_STOP, session->in_kernel ? SEVERITY_INFO : SEVERITY_MEDIUM, &fields,
             session->in_kernel ? "Session ended"
                                : "Session was lost with the kernel's state, as were any events "
                                  "that waited there");
}

static void put_caveats(struct buf *out, const struct session *session)
{
    AUTO_FREE char *journal = store_journal_trouble();

    if (session->notices_dropped)
        message_printf(out, TAG_NOTE, "%llu more denials or alerts were recorded, and not shown",
                       (unsigned long long)session->notices_dropped);
    if (session->phase == PHASE_RUNNING)
        message_printf(out, TAG_NOTE,
                       "processes outlive the command, still confined and recorded; "
                       "'picket kill %s%s' ends them",
                       session->name, collector.state_option);
    if (session->log.trouble)
        message_printf(out, TAG_NOTE,
                       "the log is incomplete: %s; 'picket events --session %s%s' has every event",
                       session->log.trouble, session->name, collector.state_option);
    message_put_string(out, TAG_NOTE, journal);
}

static void send_summary(struct session *session)
{
    struct client *launcher = session->launcher;
    AUTO_BUF struct buf message = {0};
    AUTO_BUF struct buf lines = {0};
    char *rest;

    ingest_session_summary(session->ingest, &lines);
    message_begin(&message, MESSAGE_SUMMARY);
    rest = buf_string(&lines);
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        message_put_string(&message, TAG_NOTE, line);
    put_caveats(&message, session);
    client_unbind(launcher);
    if (collector.is_daemon || session->phase != PHASE_STOPPED || session_count() > 1 ||
        clients_expected()) {
        client_answer(launcher, &message);
        return;
    }
    /*
     * The connection is closed last of all, which tells the launcher that the collector has gone.
     */
    message_put_number(&message, TAG_CLOSING, 1);
    client_send(launcher, &message);
    collector.stopping = "its last session ended";
}

static bool awaits_launcher(struct session *session)
{
    pid_t pid = (pid_t)session->spec.launcher;

    if (session->launcher_due && (clock_ms() >= session->launcher_due || !pid || kill(pid, 0) < 0))
        session->launcher_due = 0;
    if (session->launcher_due)
        loop_wake_within(LAUNCHER_CHECK_MS);
    return session->launcher_due != 0;
}

static void remove_session(struct session *session)
{
    uint32_t slot = session->slot;
    bool in_kernel = session->in_kernel;

    if (session->frozen) {
        CLEANUP(table_free) struct table ids = {0};

        table_put(&ids, session->id, session);
        members_thaw(&ids, NULL);
    }
    /* The file is removed last, so that after a crash the session is known to have stopped. */
    if (in_kernel) {
        sensor_unbind(collector.sensor, session->spec.anchor, session->id);
        grants_end(session);
        sensor_session_end(collector.sensor, slot);
    }
    store_forget_session(session);
    session_free(session);
    loop_wake_within(0);
}

static void advance_stopped(struct session *session)
{
    if (awaits_launcher(session)) {
        run_log_want(&session->log);
        return;
    }
    if (!run_log_settled(session))
        return;
    run_log_close(&session->log, 0);
    if (session->launcher && !session->finish)
        return;
    if (session->launcher)
        send_summary(session);
    remove_session(session);
}

/* The command has ended, and other members have not. */
static void advance_outlived(struct session *session)
{
    if (session->finish == FINISH_FLUSHING && ingest_session_flushed(session->ingest)) {
        session->finish = FINISH_LOGGING;
        run_log_want(&session->log);
    }
    if (session->finish == FINISH_LOGGING && run_log_settled(session))
        send_summary(session);
}

static void advance(struct session *session)
{
    switch (session->phase) {
    case PHASE_RUNNING:
        if (session->is_watching) {
            session->killed &= session_tasks(session) != 0;
        } else if (!session_tasks(session) && !session->children &&
                   (!session->in_kernel || sensor_session_close(collector.sensor, session->slot))) {
            session->phase = PHASE_DRAINING;
            start_flush(session);
        } else if (session->launcher && session->finish) {
            advance_outlived(session);
        }
        break;
    case PHASE_DRAINING:
        if (ingest_session_flushed(session->ingest)) {
            session->phase = PHASE_STOPPING;
            announce_stop(session);
            start_flush(session);
        }
        break;
    case PHASE_STOPPING:
        if (!ingest_session_flushed(session->ingest) || !intake_is_committed())
            break;
        session->phase = PHASE_STOPPED;
        run_log_want(&session->log);
        loop_wake_within(0);
        break;
    case PHASE_STOPPED:
        if (!session->children)
            advance_stopped(session);
        break;
    }
}

void sessions_advance(void)
{
    for (struct session *session = session_first(), *next; session; session = next) {
        next = session->next;
        advance(session);
    }
}

void sessions_flush(void)
{
    uint64_t deadline = clock_ms() + FLUSH_MS;
    bool flushed;

    ingest_session_flush(collector.own);
    for (struct session *session = session_first(); session; session = session->next)
        ingest_session_flush(session->ingest);
    do {
        workers_serve();
        intake_store();
        flushed = ingest_session_flushed(collector.own);
        for (struct session *each = session_first(); each; each = each->next)
            flushed &= ingest_session_flushed(each->ingest);
    } while (!flushed && clock_ms() < deadline && usleep(1000) == 0);
}
