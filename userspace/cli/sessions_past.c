#include "cli/sessions_past.h"

#include "base/json.h"
#include "base/mem.h"
#include "base/table.h"
#include "daemon/listing.h"
#include "event/describe.h"
#include "event/names.h"
#include "forensics/source/source.h"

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

/* The engine's gaps and the summary are most of these events, and no row shows them. */
static struct event *copy_briefly(const struct event *event)
{
    AUTO_FREE struct event_field *fields = NULL;
    struct event brief = *event;

    brief.field_count = 0;
    for (size_t i = 0; i < event->field_count; i++) {
        if (!text_equal(event->fields[i].name, text_of("gaps")) &&
            !text_equal(event->fields[i].name, text_of("summary")))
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

static struct text fact(const struct past *past, const char *name)
{
    return past->start ? event_field_text(past->start, name) : text_of("");
}

static const char *state_name(const struct past *past)
{
    return past->stop ? "ended" : "unknown";
}

/* The first `most` bytes of its arguments. */
static bool put_command(struct buf *out, const struct past *past, size_t most)
{
    struct text command = fact(past, "command");

    buf_append(out, command.data, MIN_OF(command.size, most));
    if (out->size && out->data[out->size - 1])
        buf_putc(out, '\0');
    return command.size > most || event_field_number(either(past), "command_cut");
}

static void put_text_or_null(struct buf *out, const char *key, struct text text)
{
    AUTO_FREE char *string = text.size ? xmemdup(text.data, text.size) : NULL;

    json_put_string(out, key, string);
}

static void put_counters(struct buf *out, const struct event *stop)
{
    static const char *const names[] = {"events", "denied", "would_deny", "findings"};
    static const char prefix[] = "counters.lost.";
    uint64_t lost = 0;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *field = xasprintf("counters.%s", names[i]);

        if (stop)
            json_put_number(out, names[i], event_field_number(stop, field));
        else
            json_put_string(out, names[i], NULL);
    }
    if (!stop) {
        json_put_string(out, "lost", NULL);
        return;
    }
    for (size_t i = 0; i < stop->field_count; i++) {
        struct text name = stop->fields[i].name;

        if (name.size > strlen(prefix) && memcmp(name.data, prefix, strlen(prefix)) == 0)
            lost += stop->fields[i].number;
    }
    json_put_number(out, "lost", lost);
}

static void past_as_json(struct buf *out, const struct past *past)
{
    const struct event *event = either(past);
    const struct event_session *session = event->session;
    AUTO_BUF struct buf command = {0};
    bool cut = put_command(&command, past, LISTED_COMMAND_BYTES);
    char id[SESSION_ID_SIZE], time[TIME_TEXT_SIZE];

    json_begin(out, NULL);
    json_put_string(out, "id", session_id_format(session->id, id));
    json_put_string(out, "parent",
                    session->ancestors[0] ? session_id_format(session->ancestors[0], id) : NULL);
    json_put_string(out, "state", state_name(past));
    json_put_number(out, "uid", session->uid);
    put_text_or_null(out, "user", fact(past, "user"));
    json_put_number(out, "pid", event_field_number(event, "pid"));
    json_put_number(out, "tasks", 0);
    json_put_string(out, "started", past->start ? time_format(past->start->time, time) : NULL);
    json_put_string(out, "ended", past->stop ? time_format(past->stop->time, time) : NULL);
    put_text_or_null(out, "reason", event_field_text(past->stop ?: event, "reason"));
    put_text_or_null(out, "agent", session->agent);
    put_text_or_null(out, "origin", fact(past, "origin"));
    put_text_or_null(out, "cgroup", fact(past, "cgroup"));
    json_put_bool(out, "partial", event_field_number(event, "partial"));
    json_begin(out, "workload");
    workload_put_json(out, &session->workload);
    json_end(out);
    put_text_or_null(out, "policy", event->policy_name);
    put_text_or_null(out, "policy_hash", event->policy_hash);
    put_text_or_null(out, "mode", fact(past, "mode"));
    put_counters(out, past->stop);
    json_put_texts(out, "command", (struct text){command.data, command.size});
    json_put_bool(out, "command_cut", cut);
    json_end(out);
}

static void describe_past(struct buf *out, const struct past *past)
{
    const struct workload *workload = &either(past)->session->workload;
    AUTO_BUF struct buf command = {0};
    bool cut = put_command(&command, past, SHOWN_COMMAND_BYTES);
    struct text cgroup = fact(past, "cgroup");

    if (!past->start || event_field_number(past->start, "partial"))
        buf_puts(out, "(partial record) ");
    if (text_equal(fact(past, "origin"), text_of("watch")))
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
    AUTO_FREE char *user =
        past->start ? cell(fact(past, "user")) : xasprintf("%" PRIu32, event->session->uid);
    AUTO_FREE char *denied =
        past->stop ? xasprintf("%" PRIu64, event_field_number(past->stop, "counters.denied"))
                   : xstrdup("-");
    AUTO_FREE char *mode = cell(fact(past, "mode"));
    AUTO_FREE char *policy = cell(event->policy_name);
    AUTO_BUF struct buf shown = {0};
    AUTO_BUF struct buf line = {0};
    char id[SESSION_ID_SIZE], time[TIME_TEXT_SIZE];

    describe_past(&shown, past);
    buf_printf(&line, SESSIONS_ROW, session_id_format(event->session->id, id), user,
               state_name(past), (uint64_t)0, denied, mode, basename(policy),
               past->start ? time_format(past->start->time, time) : "-", buf_string(&shown));
    text_escape(out, line.data, line.size);
    buf_putc(out, '\n');
}

/* Both forms escape what a process chose, so only the collector can have written these marks. */
static bool is_running(const struct past *past, const struct past_options *options)
{
    char id[SESSION_ID_SIZE];
    AUTO_FREE char *mark = NULL;

    if (!options->running)
        return false;
    /* The collector's list leaves out a watch with no member, and what began after it. */
    if (!past->stop && (past->start->time >= options->listed_at ||
                        text_equal(fact(past, "origin"), text_of("watch"))))
        return true;
    session_id_format(either(past)->session->id, id);
    mark = options->json ? xasprintf("{\"id\":\"%s\"", id) : xasprintf("\n%s", id);
    return strstr(options->running, mark);
}

int past_sessions_put(struct buf *out, const struct past_options *options, struct error *error)
{
    const struct source_options place = {
        .state = options->state, .types = 1U << EVENT_START | 1U << EVENT_STOP, .once = true};
    CLEANUP(source_close_p) struct source *source = NULL;
    CLEANUP(history_free) struct history history = {0};
    const struct event *event;
    int r = source_open(&place, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0) {
        if (!event->session->host)
            history_add(&history, event);
    }
    if (r < 0)
        return r;
    for (size_t i = 0; i < history.count; i++) {
        if (!is_running(history.items[i], options))
            (options->json ? past_as_json : past_as_text)(out, history.items[i]);
    }
    return source_notes(source)->damaged > 0;
}
