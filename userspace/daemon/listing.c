/* What `picket status` and `picket sessions` print. */
#include "daemon/listing.h"

#include "base/json.h"
#include "daemon/health.h"
#include "daemon/request.h"
#include "event/describe.h"

static const char *const sink_states[] = {[SINK_CAUGHT_UP] = "caught_up",
                                          [SINK_BEHIND] = "behind",
                                          [SINK_FAILING] = "failing",
                                          [SINK_FAILED] = "failed"};

static void json_put_counters(struct buf *out, const struct detect_counters *counters,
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

/* Totals would tell of other users' sessions. */
static bool sees_totals(const struct request *request)
{
    return request->uid == 0 && !request->within;
}

static bool is_listed(const struct request *request, const struct session *session)
{
    return request_may_see(request, session) && session_is_shown(session);
}

static size_t visible_sessions(const struct request *request)
{
    size_t count = 0;

    for (size_t i = 0; i < request->collector->session_count; i++)
        count += is_listed(request, request->collector->sessions[i]);
    return count;
}

static void incidents_as_json(struct buf *out, const struct collector *collector)
{
    char time[TIME_TEXT_SIZE];

    json_begin_list(out, "incidents");
    for (size_t i = 0; i < collector->incident_count; i++) {
        json_begin(out, NULL);
        json_put_string(out, "status", collector->incidents[i].status);
        json_put_string(out, "time", time_format(collector->incidents[i].time, time));
        json_put_string(out, "message", collector->incidents[i].message);
        json_end(out);
    }
    json_end_list(out);
}

static void totals_as_json(struct buf *out, const struct collector *collector,
                           const struct health *health)
{
    const struct detect_counters *counters = detect_counters(collector->detect);
    const struct journal_stats journal = health->journal;

    json_put_counters(out, counters, health->lost);
    incidents_as_json(out, collector);
    json_begin(out, "journal");
    json_put_number(out, "bytes", journal.bytes);
    json_put_number(out, "lost", counters->lost[DETECT_LOSS_JOURNAL]);
    json_put_string(out, "error", journal.failure ? strerror(-journal.failure) : NULL);
    json_end(out);
    json_put_optional(out, "metrics_error", text_of(collector->metrics_error.message));
    json_begin_list(out, "sinks");
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        const struct sink_status status = health->sinks[i];

        json_begin(out, NULL);
        json_put_string(out, "name", collector->config.sinks[i].name);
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
    const struct collector *collector = request->collector;
    const struct rulebook *governing = collector->governing;

    json_begin(out, NULL);
    json_put_bool(out, "running", true);
    json_put_bool(out, "daemon", collector->is_daemon);
    json_put_bool(out, "enforcing", !health->not_enforcing);
    /* A member is not shown every problem. */
    if (!request->within)
        json_put_bool(out, "healthy", !health->problem_count);
    json_put_string(out, "reason", health->problem_count ? health->problems[0].text : NULL);
    problems_as_json(out, health);
    json_put_number(out, "pid", (uint64_t)getpid());
    json_put_string(out, "version", PICKET_VERSION);
    json_put_number(out, "uptime", (clock_ms() - collector->started_at) / 1000);
    json_put_string(out, "engine", engine_name(sensor_info(collector->sensor)->engine));
    json_begin_list(out, "gaps");
    for (const struct gap *gap = sensor_gaps(collector->sensor); gap->id; gap++)
        json_put_string(out, NULL, gap->id);
    json_end_list(out);
    if (governing) {
        json_put_policy(out, governing->policy, governing->policy->audit ? "audit" : "enforce");
        json_put_bool(out, "applied", health->applied);
        json_put_string(out, "configured_policy_hash", collector->configured->policy->hash);
    }
    json_put_number(out, "sessions", visible_sessions(request));
    if (sees_totals(request))
        totals_as_json(out, collector, health);
    json_end(out);
    buf_putc(out, '\n');
}

static void totals_as_text(struct buf *out, const struct collector *collector,
                           const struct health *health)
{
    const struct detect_counters *counters = detect_counters(collector->detect);
    const struct journal_stats journal = health->journal;
    char time[TIME_TEXT_SIZE];

    put_line(out, "events:    %" PRIu64 " (%" PRIu64 " denied, %" PRIu64 " lost)", counters->events,
             counters->denied, health->lost);
    put_line(out, "journal:   %" PRIu64 " KiB%s%s", journal.bytes >> 10,
             journal.failure ? ", failing: " : "",
             journal.failure ? strerror(-journal.failure) : "");
    if (*collector->metrics_error.message)
        put_line(out, "metrics:   %s", collector->metrics_error.message);
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        const struct sink_status status = health->sinks[i];

        put_line(out,
                 "sink:      %s %s, %" PRIu64 " delivered, %" PRIu64 " waiting, %" PRIu64
                 " lost%s%s",
                 collector->config.sinks[i].name, sink_states[status.state], status.delivered,
                 status.backlog, status.lost, status.state >= SINK_FAILING ? ": " : "",
                 status.state >= SINK_FAILING ? status.error.message : "");
    }
    for (size_t i = 0; i < collector->incident_count; i++)
        put_line(out, "earlier:   %.19sZ %s", time_format(collector->incidents[i].time, time),
                 collector->incidents[i].message);
}

static void status_as_text(struct buf *out, const struct request *request,
                           const struct health *health)
{
    const struct collector *collector = request->collector;
    const struct sensor_info *info = sensor_info(collector->sensor);
    const struct rulebook *governing = collector->governing;

    put_line(out, "status:    %s",
             health->not_enforcing
                 ?: health->problem_count ? "degraded"
                                          : "enforcing");
    for (size_t i = 0; i < health->problem_count; i++) {
        if (health->problems[i].text != health->not_enforcing)
            put_line(out, "problem:   %s", health->problems[i].text);
    }
    put_line(out, "collector: process %d, version " PICKET_VERSION ", up %" PRIu64 " s", getpid(),
             (clock_ms() - collector->started_at) / 1000);
    put_line(out, "engine:    %s%s", engine_name(info->engine),
             sensor_gaps(collector->sensor)->id ? " ('picket doctor' lists its gaps)" : "");
    if (governing)
        put_line(out, "policy:    %s (%.12s, %s)", governing->policy->name, governing->policy->hash,
                 health->applied ? "applied" : "configured");
    if (health->applied)
        put_line(out,
                 "           in place of the configured %s (%.12s); "
                 "'picket policy apply --revert%s' goes back to that",
                 collector->configured->policy->name, collector->configured->policy->hash,
                 collector->state_option);
    put_line(out, "sessions:  %zu", visible_sessions(request));
    if (sees_totals(request))
        totals_as_text(out, collector, health);
}

int request_status(struct request *request)
{
    AUTO_HEALTH struct health health = {0};
    AUTO_BUF struct buf out = {0};

    collect(request->collector);
    health = health_assess(request->collector, request);
    (request->client->json ? status_as_json : status_as_text)(&out, request, &health);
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

/* The first `most` bytes of its arguments. */
static bool put_command(struct buf *out, const struct session *session, size_t most)
{
    struct text command = message_text(&session->facts, TAG_COMMAND);

    buf_append(out, command.data, MIN_OF(command.size, most));
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
    return command.size > most || message_number(&session->facts, TAG_COMMAND_CUT, 0);
}

static void session_as_json(struct buf *out, const struct session *session)
{
    AUTO_BUF struct buf command = {0};
    const struct detect_counters *counters = detect_session_counters(session->detect);
    bool cut = put_command(&command, session, LISTED_COMMAND_BYTES);
    struct workload workload = session_workload(session);
    char time[TIME_TEXT_SIZE];

    json_begin(out, NULL);
    json_put_string(out, "id", session->name);
    json_put_string(out, "parent", session->parent ? session->parent->name : NULL);
    json_put_string(out, "state", state_name(session));
    json_put_number(out, "uid", session->user.uid);
    json_put_string(out, "user", session->user.name);
    json_put_number(out, "pid", message_number(&session->facts, TAG_PID, 0));
    json_put_number(out, "tasks", session_tasks(session));
    json_put_string(out, "started",
                    time_format(message_number(&session->facts, TAG_TIME, 0), time));
    json_put_string(out, "agent", session_agent(session));
    json_put_string(out, "origin", session_origin_name(session));
    json_put_string(out, "cgroup", message_string(&session->facts, TAG_CGROUP));
    json_put_bool(out, "partial", message_number(&session->facts, TAG_PARTIAL, 0));
    json_begin(out, "workload");
    workload_put_json(out, &workload);
    json_end(out);
    json_put_policy(out, session_policy(session)->book->policy, session_mode_name(session));
    json_put_counters(out, counters, detect_lost(counters));
    json_put_texts(out, "command", (struct text){command.data, command.size});
    json_put_bool(out, "command_cut", cut);
    json_end(out);
}

static void session_as_text(struct buf *out, const struct session *session)
{
    const char *policy = session_policy(session)->book->policy->name;
    AUTO_BUF struct buf command = {0};
    AUTO_BUF struct buf shown = {0};
    bool cut = put_command(&command, session, SHOWN_COMMAND_BYTES);
    struct workload workload = session_workload(session);
    AUTO_FREE char *denied =
        xasprintf("%" PRIu64, detect_session_counters(session->detect)->denied);
    char time[TIME_TEXT_SIZE];

    if (message_number(&session->facts, TAG_PARTIAL, 0))
        buf_puts(&shown, "(partial record) ");
    if (session->live->lobby)
        buf_printf(&shown, "(watch) %s", message_string(&session->facts, TAG_CGROUP) ?: "");
    workload_describe(&shown, &workload);
    if (!workload_is_empty(&workload) && command.size)
        buf_puts(&shown, ": ");
    describe_command(&shown, &(struct event_process){.args = {command.data, command.size},
                                                     .flags = cut ? PROCESS_ARGS_CUT : 0});
    put_line(out, SESSIONS_ROW, session->name, session->user.name, state_name(session),
             session_tasks(session), denied, session_mode_name(session), basename(policy),
             time_format(message_number(&session->facts, TAG_TIME, 0), time), buf_string(&shown));
}

int request_sessions(struct request *request)
{
    struct collector *collector = request->collector;
    bool json = request->client->json;
    AUTO_BUF struct buf out = {0};

    collect(collector);
    buf_puts(&out, json ? "[" : SESSIONS_HEADING);
    for (size_t i = 0; i < collector->session_count; i++) {
        if (is_listed(request, collector->sessions[i]))
            (json ? session_as_json : session_as_text)(&out, collector->sessions[i]);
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
