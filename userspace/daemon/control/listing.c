#include "daemon/control/listing.h"

#include "base/json.h"
#include "daemon/control/health.h"
#include "daemon/control/metrics.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/announce.h"
#include "detect/lists.h"
#include "event/describe.h"
#include "ipc/session_columns.h"

static const char *const sink_states[] = {[SINK_CAUGHT_UP] = "caught_up",
                                          [SINK_BEHIND] = "behind",
                                          [SINK_FAILING] = "failing",
                                          [SINK_FAILED] = "failed"};

static void json_put_counters(struct buf *out, const struct ingest_counters *counters,
                              uint64_t lost)
{
    json_put_number(out, "events", counters->events);
    json_put_number(out, "denied", counters->denied);
    json_put_number(out, "would_deny", counters->would_deny);
    json_put_number(out, "findings", counters->findings);
    json_put_number(out, "lost", lost);
}

static void json_put_policy(struct buf *out, const struct policy *policy, const char *mode)
{
    json_put_string(out, "policy", policy->name);
    json_put_string(out, "policy_hash", policy->hash);
    json_put_string(out, "mode", mode);
}

__attribute__((format(printf, 2, 3))) static void put_line(struct buf *out, const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&line, format, arguments);
    va_end(arguments);
    text_escape(out, line.data, line.size);
    buf_putc(out, '\n');
}

static bool is_listed(const struct request *request, const struct session *session)
{
    return request_may_see(request, session) && session_is_shown(session);
}

static size_t visible_sessions(const struct request *request)
{
    size_t count = 0;

    for (struct session *session = session_first(); session; session = session->next)
        count += is_listed(request, session);
    return count;
}

static void incidents_as_json(struct buf *out)
{
    char time[TIME_TEXT_SIZE];

    json_begin_list(out, "incidents");
    for (size_t i = 0; incident_at(i); i++) {
        json_begin(out, NULL);
        json_put_string(out, "status", incident_at(i)->status);
        json_put_string(out, "time", time_format(incident_at(i)->time, time));
        json_put_string(out, "message", incident_at(i)->message);
        json_end(out);
    }
    json_end_list(out);
}

static void totals_as_json(struct buf *out, const struct health *health)
{
    const struct ingest_counters *counters = ingest_counters(collector.ingest);
    const struct journal_stats journal = health->journal;

    json_put_counters(out, counters, health->lost);
    incidents_as_json(out);
    json_begin(out, "journal");
    json_put_number(out, "bytes", journal.bytes);
    json_put_number(out, "lost", counters->lost[INGEST_LOSS_JOURNAL]);
    json_put_string(out, "error", journal.failure ? strerror(-journal.failure) : NULL);
    json_end(out);
    json_put_optional(out, "metrics_error", text_of(metrics_trouble()));
    json_begin_list(out, "sinks");
    for (size_t i = 0; i < collector.config.sink_count; i++) {
        const struct sink_status status = health->sinks[i];

        json_begin(out, NULL);
        json_put_string(out, "name", collector.config.sinks[i].name);
        json_put_string(out, "state", sink_states[status.state]);
        json_put_number(out, "delivered", status.delivered);
        json_put_number(out, "lost", status.lost);
        json_put_number(out, "backlog", status.backlog);
        json_put_number(out, "backlog_seconds", status.backlog_age / NS_PER_SECOND);
        json_put_string(out, "error", status.state >= SINK_FAILING ? status.error.message : NULL);
        json_end(out);
    }
    json_end_list(out);
}

static void problems_as_json(struct buf *out, const struct health *health)
{
    json_begin_list(out, "problems");
    for (size_t i = 0; i < health->problem_count; i++) {
        json_begin(out, NULL);
        json_put_string(out, "id", health->problems[i].id);
        json_put_string(out, "message", health->problems[i].text);
        json_end(out);
    }
    json_end_list(out);
}

static void status_as_json(struct buf *out, const struct request *request,
                           const struct health *health)
{
    const struct cached_policy *admin = admin_policy();

    json_begin(out, NULL);
    json_put_bool(out, "running", true);
    json_put_bool(out, "daemon", collector.is_daemon);
    json_put_bool(out, "enforcing", !health->not_enforcing);
    /* A member is not shown every problem. */
    if (!request->within)
        json_put_bool(out, "healthy", !health->problem_count);
    json_put_string(out, "reason", health->problem_count ? health->problems[0].text : NULL);
    problems_as_json(out, health);
    json_put_number(out, "pid", (uint64_t)getpid());
    json_put_string(out, "version", PICKET_VERSION);
    json_put_number(out, "uptime", (clock_ms() - collector.started_at) / 1000);
    json_put_string(out, "engine", engine_name(sensor_info(collector.sensor)->engine));
    json_begin_list(out, "gaps");
    for (const struct gap *gap = sensor_gaps(collector.sensor); gap->id; gap++)
        json_put_string(out, NULL, gap->id);
    json_end_list(out);
    if (admin) {
        json_put_policy(out, admin->policy, admin->policy->audit ? "audit" : "enforce");
        json_put_bool(out, "applied", health->applied);
        json_put_string(out, "configured_policy_hash", admin_policy_configured()->policy->hash);
    }
    json_put_number(out, "sessions", visible_sessions(request));
    if (request_is_roots(request))
        totals_as_json(out, health);
    json_end(out);
    buf_putc(out, '\n');
}

static void totals_as_text(struct buf *out, const struct health *health)
{
    const struct ingest_counters *counters = ingest_counters(collector.ingest);
    const struct journal_stats journal = health->journal;
    char time[TIME_TEXT_SIZE];

    put_line(out, "events:    %" PRIu64 " (%" PRIu64 " denied, %" PRIu64 " lost)", counters->events,
             counters->denied, health->lost);
    put_line(out, "journal:   %" PRIu64 " KiB%s%s", journal.bytes >> 10,
             journal.failure ? ", failing: " : "",
             journal.failure ? strerror(-journal.failure) : "");
    if (*metrics_trouble())
        put_line(out, "metrics:   %s", metrics_trouble());
    for (size_t i = 0; i < collector.config.sink_count; i++) {
        const struct sink_status status = health->sinks[i];

        put_line(out,
                 "sink:      %s %s, %" PRIu64 " delivered, %" PRIu64 " waiting, %" PRIu64
                 " lost%s%s",
                 collector.config.sinks[i].name, sink_states[status.state], status.delivered,
                 status.backlog, status.lost, status.state >= SINK_FAILING ? ": " : "",
                 status.state >= SINK_FAILING ? status.error.message : "");
    }
    for (size_t i = 0; incident_at(i); i++)
        put_line(out, "earlier:   %.19sZ %s", time_format(incident_at(i)->time, time),
                 incident_at(i)->message);
}

static void status_as_text(struct buf *out, const struct request *request,
                           const struct health *health)
{
    const struct sensor_info *info = sensor_info(collector.sensor);
    const struct cached_policy *admin = admin_policy();

    put_line(out, "status:    %s",
             health->not_enforcing
                 ?: health->problem_count ? "degraded"
                                          : "enforcing");
    for (size_t i = 0; i < health->problem_count; i++) {
        if (health->problems[i].text != health->not_enforcing)
            put_line(out, "problem:   %s", health->problems[i].text);
    }
    put_line(out, "collector: process %d, version " PICKET_VERSION ", up %" PRIu64 " s", getpid(),
             (clock_ms() - collector.started_at) / 1000);
    put_line(out, "engine:    %s%s", engine_name(info->engine),
             sensor_gaps(collector.sensor)->id ? " ('picket doctor' lists its gaps)" : "");
    if (admin)
        put_line(out, "policy:    %s (%.12s, %s)", admin->policy->name, admin->policy->hash,
                 health->applied ? "applied" : "configured");
    if (health->applied)
        put_line(out,
                 "           in place of the configured %s (%.12s); "
                 "'picket policy apply --revert%s' goes back to that",
                 admin_policy_configured()->policy->name, admin_policy_configured()->policy->hash,
                 collector.state_option);
    put_line(out, "sessions:  %zu", visible_sessions(request));
    if (request_is_roots(request))
        totals_as_text(out, health);
}

int request_status(struct request *request)
{
    AUTO_HEALTH struct health health = {0};
    AUTO_BUF struct buf out = {0};

    intake_store();
    health = health_assess(request);
    (request->json ? status_as_json : status_as_text)(&out, request, &health);
    message_put(&request->reply, TAG_TEXT, out.data, out.size);
    message_put_number(&request->reply, TAG_STATUS, health.problem_count != 0);
    return 0;
}

static const char *state_name(const struct session *session)
{
    if (session->phase != PHASE_RUNNING || session->killed)
        return "ending";
    return session->frozen ? "frozen" : "running";
}

/* Appends the first `most` bytes of its arguments, and returns whether they are cut. */
static bool put_command(struct buf *out, const struct session *session, size_t most)
{
    struct text command = buf_text(&session->spec.command);

    buf_append(out, command.data, MIN_OF(command.size, most));
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
    return command.size > most || session->spec.command_cut;
}

static void session_as_json(struct buf *out, const struct session *session)
{
    AUTO_BUF struct buf command = {0};
    const struct ingest_counters *counters = ingest_session_counters(session->ingest);
    bool cut = put_command(&command, session, LISTED_COMMAND_BYTES);
    struct workload workload = session_workload(session);
    char time[TIME_TEXT_SIZE];

    json_begin(out, NULL);
    json_put_string(out, "id", session->name);
    json_put_string(out, "parent", session->parent ? session->parent->name : NULL);
    json_put_string(out, "state", state_name(session));
    json_put_number(out, "uid", session->user.uid);
    json_put_string(out, "user", session->user.name);
    json_put_number(out, "pid", session->spec.pid);
    json_put_number(out, "tasks", session_tasks(session));
    json_put_string(out, "started", time_format(session->spec.time, time));
    json_put_string(out, "agent", session_agent(session));
    json_put_string(out, "origin", session_origin_name(session));
    json_put_string(out, "cgroup", session->spec.cgroup);
    json_put_bool(out, "partial", session->spec.partial);
    json_begin(out, "workload");
    workload_put_json(out, &workload);
    json_end(out);
    json_put_policy(out, session_policy(session)->cached->policy, session_mode_name(session));
    json_put_counters(out, counters, ingest_lost(counters));
    json_put_texts(out, "command", (struct text){command.data, command.size});
    json_put_bool(out, "command_cut", cut);
    json_end(out);
}

static void session_as_text(struct buf *out, const struct session *session)
{
    const char *policy = session_policy(session)->cached->policy->name;
    AUTO_BUF struct buf command = {0};
    AUTO_BUF struct buf shown = {0};
    bool cut = put_command(&command, session, SHOWN_COMMAND_BYTES);
    struct workload workload = session_workload(session);
    AUTO_FREE char *denied =
        xasprintf("%" PRIu64, ingest_session_counters(session->ingest)->denied);
    char time[TIME_TEXT_SIZE];

    if (session->spec.partial)
        buf_puts(&shown, "(partial record) ");
    if (session->live->holding)
        buf_printf(&shown, "(watch) %s", session->spec.cgroup ?: "");
    workload_describe(&shown, &workload);
    if (!workload_is_empty(&workload) && command.size)
        buf_puts(&shown, ": ");
    describe_command(&shown, &(struct event_process){.args = {command.data, command.size},
                                                     .flags = cut ? PROCESS_ARGS_CUT : 0});
    put_line(out, SESSIONS_ROW, session->name, session->user.name, state_name(session),
             session_tasks(session), denied, session_mode_name(session), basename(policy),
             time_format(session->spec.time, time), buf_string(&shown));
}

int request_sessions(struct request *request)
{
    bool json = request->json;
    AUTO_BUF struct buf out = {0};

    intake_store();
    buf_puts(&out, json ? "[" : SESSIONS_HEADING);
    for (struct session *session = session_first(); session; session = session->next) {
        if (is_listed(request, session))
            (json ? session_as_json : session_as_text)(&out, session);
        if (out.size > MESSAGE_MAX - (1U << 20)) {
            message_put_string(&request->reply, TAG_NOTE, "the list is too long, and was cut");
            message_put_number(&request->reply, TAG_STATUS, 1);
            break;
        }
    }
    buf_puts(&out, json ? "]\n" : "");
    message_put(&request->reply, TAG_TEXT, out.data, out.size);
    return 0;
}
