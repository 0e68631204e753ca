/* picket sessions: the collector lists those that run, and the journal holds the past ones. */
#include "base/clock.h"
#include "base/json.h"
#include "base/table.h"
#include "cli/client.h"
#include "event/describe.h"
#include "forensics/report/display.h"
#include "forensics/source/source.h"
#include "ipc/session_columns.h"

/* Retention can remove the start, and the stop is absent until a collector has seen the end. */
struct past {
    struct event *start, *stop;
};

struct history {
    struct past **items;
    size_t count;
    struct table by_id;
};

static void history_free(struct history *history)
{
    for (size_t i = 0; i < history->count; i++) {
        free(history->items[i]->start);
        free(history->items[i]->stop);
    }
    free(history->items);
    table_free_values(&history->by_id);
}

/* Leaves out the engine's gaps and the summary, which are large and which no row shows. */
static struct event *copy_briefly(const struct event *event)
{
    AUTO_FREE struct event_field *fields = NULL;
    struct event brief = *event;

    brief.field_count = 0;
    for (size_t i = 0; i < event->field_count; i++) {
        if (!field_is(&event->fields[i], FIELD_GAPS) && !field_is(&event->fields[i], FIELD_SUMMARY))
            *ARRAY_PUSH(fields, brief.field_count) = event->fields[i];
    }
    brief.fields = fields;
    return event_copy(&brief);
}

static void history_add(struct history *history, const struct event *event)
{
    struct past *past = table_get(&history->by_id, event->session->id);
    struct event **end;

    if (!past) {
        past = *ARRAY_PUSH(history->items, history->count) = xcalloc(1, sizeof(*past));
        table_put(&history->by_id, event->session->id, past);
    }
    end = event->type == EVENT_START ? &past->start : &past->stop;
    if (!*end)
        *end = copy_briefly(event);
}

static const struct event *either(const struct past *past)
{
    return past->start ?: past->stop;
}

static struct text start_text(const struct past *past, enum field_id id)
{
    return past->start ? event_field_text(past->start, id) : text_of("");
}

static const char *state_name(const struct past *past)
{
    return past->stop ? "ended" : "unknown";
}

/* Appends at most `most` bytes of the arguments. Returns whether they are cut. */
static bool put_command(struct buf *out, const struct past *past, size_t most)
{
    struct text command = start_text(past, FIELD_COMMAND);

    buf_append(out, command.data, MIN_OF(command.size, most));
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
    return command.size > most || event_field_number(either(past), FIELD_COMMAND_CUT);
}

static void put_counter(struct buf *out, const char *key, const struct event *stop,
                        enum field_id id)
{
    uint64_t sum = 0;

    for (size_t i = 0; stop && i < stop->field_count; i++)
        sum += field_is(&stop->fields[i], id) ? stop->fields[i].number : 0;
    if (stop)
        json_put_number(out, key, sum);
    else
        json_put_string(out, key, NULL);
}

static void past_as_json(struct buf *out, const struct past *past)
{
    const struct event *event = either(past);
    const struct event_session *session = event->session;
    AUTO_BUF struct buf command = {0};
    bool cut = put_command(&command, past, LISTED_COMMAND_BYTES);

    json_begin(out, NULL);
    json_put_string(out, "id", FORMAT_SESSION(session->id));
    json_put_string(out, "parent",
                    session->ancestors[0] ? FORMAT_SESSION(session->ancestors[0]) : NULL);
    json_put_string(out, "state", state_name(past));
    json_put_number(out, "uid", session->uid);
    display_json_text(out, "user", start_text(past, FIELD_USER));
    json_put_number(out, "pid", event_field_number(event, FIELD_PID));
    json_put_number(out, "tasks", 0);
    json_put_string(out, "started", past->start ? FORMAT_TIME(past->start->time) : NULL);
    json_put_string(out, "ended", past->stop ? FORMAT_TIME(past->stop->time) : NULL);
    display_json_text(out, "reason", event_field_text(past->stop ?: event, FIELD_REASON));
    display_json_text(out, "agent", session->agent);
    display_json_text(out, "origin", start_text(past, FIELD_ORIGIN));
    display_json_text(out, "cgroup", start_text(past, FIELD_CGROUP));
    json_put_bool(out, "partial", event_field_number(event, FIELD_PARTIAL));
    json_begin(out, "workload");
    workload_put_json(out, &session->workload);
    json_end(out);
    display_json_text(out, "policy", event->policy_name);
    display_json_text(out, "policy_hash", event->policy_hash);
    display_json_text(out, "mode", start_text(past, FIELD_MODE));
    put_counter(out, "events", past->stop, FIELD_COUNTERS_EVENTS);
    put_counter(out, "denied", past->stop, FIELD_COUNTERS_DENIED);
    put_counter(out, "would_deny", past->stop, FIELD_COUNTERS_WOULD_DENY);
    put_counter(out, "findings", past->stop, FIELD_COUNTERS_FINDINGS);
    put_counter(out, "lost", past->stop, FIELD_COUNTERS_LOST);

    json_put_texts(out, "command", buf_contents(&command));
    json_put_bool(out, "command_cut", cut);
    json_end(out);
}

static void describe_past(struct buf *out, const struct past *past)
{
    const struct workload *workload = &either(past)->session->workload;
    AUTO_BUF struct buf command = {0};
    bool cut = put_command(&command, past, SHOWN_COMMAND_BYTES);
    struct text cgroup = start_text(past, FIELD_CGROUP);

    if (!past->start || event_field_number(past->start, FIELD_PARTIAL))
        buf_puts(out, "(partial record) ");
    if (text_equal(start_text(past, FIELD_ORIGIN), text_of("watch")))
        buf_printf(out, "(watch) %.*s", (int)cgroup.size, cgroup.size ? cgroup.data : "");
    workload_describe(out, workload);
    if (!workload_is_empty(workload) && command.size)
        buf_puts(out, ": ");
    describe_command(out, &(struct event_process){.args = {command.data, command.size},
                                                  .flags = cut ? PROCESS_ARGS_CUT : 0});
}

static char *cell(struct text text)
{
    return text.size ? xmemdup(text.data, text.size) : xstrdup("-");
}

static void past_as_text(struct buf *out, const struct past *past)
{
    const struct event *event = either(past);
    AUTO_FREE char *user = past->start ? cell(start_text(past, FIELD_USER))
                                       : xasprintf("%" PRIu32, event->session->uid);
    AUTO_FREE char *denied =
        past->stop ? xasprintf("%" PRIu64, event_field_number(past->stop, FIELD_COUNTERS_DENIED))
                   : xstrdup("-");
    AUTO_FREE char *mode = cell(start_text(past, FIELD_MODE));
    AUTO_FREE char *policy = cell(event->policy_name);
    AUTO_BUF struct buf shown = {0};
    AUTO_BUF struct buf line = {0};

    describe_past(&shown, past);
    buf_printf(&line, SESSIONS_ROW, FORMAT_SESSION(event->session->id), user, state_name(past),
               (uint64_t)0, denied, mode, basename(policy),
               past->start ? FORMAT_TIME(past->start->time) : "-", buf_string(&shown));
    text_escape(out, line.data, line.size);
    buf_putc(out, '\n');
}

/*
 * `running` is the list that the collector gave at `listed_at`. Text from a process is escaped
 * there, so it cannot fake a match.
 */
static bool is_running(const struct past *past, const char *running, uint64_t listed_at, bool json)
{
    AUTO_FREE char *mark =
        xasprintf(json ? "{\"id\":\"%s\"" : "\n%s", FORMAT_SESSION(either(past)->session->id));

    /* The list leaves out a watch with no members, and sessions that began after it was made. */
    if (!past->stop &&
        (past->start->time >= listed_at || field_says(past->start, FIELD_ORIGIN, "watch")))
        return true;
    return strstr(running, mark);
}

/* Returns 1 if damage was skipped. */
static int history_read(struct history *history, const char *state, struct error *error)
{
    const struct source_options place = {
        .state = state, .types = 1U << EVENT_START | 1U << EVENT_STOP, .once = true};
    CLEANUP(source_close_p) struct source *source = NULL;
    const struct event *event;
    int r = source_open(&place, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0) {
        if (!event->session->host)
            history_add(history, event);
    }
    return r < 0 ? r : source_notes(source)->damaged > 0;
}

/* `running` is the collector's whole list, with its heading or brackets; or null. */
static void put_running(struct buf *out, const char *running, bool json)
{
    const char *rows = running ? strchr(running, json ? '[' : '\n') : NULL;

    if (json && rows && rows[1] == '{' && out->data[out->size - 1] == '}')
        buf_putc(out, ',');
    buf_puts(out, rows ? rows + 1 : json ? "]\n" : "");
}

static int list_all(const char *state, const struct buf *request, bool json, struct error *error)
{
    uint64_t listed_at = clock_ns(CLOCK_REALTIME);
    CLEANUP(history_free) struct history history = {0};
    const char *running;
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf out = {0};
    struct message reply = {0};
    int r = link_connect(&link, state, error);

    if (r == 0)
        r = link_ask(&link, request, -1, &reply, error);
    if ((r < 0 && r != -ECONNREFUSED) || (r = history_read(&history, state, error)) < 0)
        return r;
    running = message_string(&reply, TAG_TEXT);
    buf_puts(&out, json ? "[" : SESSIONS_HEADING);
    for (size_t i = 0; i < history.count; i++) {
        if (!running || !is_running(history.items[i], running, listed_at, json))
            (json ? past_as_json : past_as_text)(&out, history.items[i]);
    }
    put_running(&out, running, json);
    fwrite(out.data, 1, out.size, stdout);
    say_notes(&reply);
    return r || message_number(&reply, TAG_STATUS, 0);
}

static int sessions_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false, all = false;
    const struct cli_option options[] = {
        {"all", NULL, "Also list the past sessions that the journal holds", NULL, &all},
        STATE_OPTION(state),
        JSON_OPTION(json),
        {0},
    };
    AUTO_BUF struct buf request = {0};
    struct error error;
    int r;

    cli_parse_options(command, options, argc, argv);
    message_begin(&request, MESSAGE_SESSIONS);
    message_put_number(&request, TAG_JSON, json);
    if (!all)
        return client_ask(state, &request);
    r = list_all(state, &request, json, &error);
    return r < 0 ? cli_fail(&error, 1) : r;
}

COMMAND(sessions, "sessions", "[OPTION...]", "List the running sessions, or past ones too",
        sessions_main);
