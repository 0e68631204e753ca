#include "daemon/announce.h"

#include "daemon/health.h"

void fields_free(struct fields *fields)
{
    for (size_t i = 0; i < fields->owned.count; i++)
        free(fields->owned.items[i]);
    free(fields->owned.items);
    free(fields->items);
}

static struct text keep(struct fields *fields, struct text text)
{
    char *copy = xmemdup(text.data, text.size);

    *ARRAY_PUSH(fields->owned.items, fields->owned.count) = copy;
    return (struct text){copy, text.size};
}

static void add(struct fields *fields, const char *name, struct event_field field)
{
    field.name = keep(fields, text_of(name));
    field.text = keep(fields, field.text);
    *ARRAY_PUSH(fields->items, fields->count) = field;
}

void fields_add_number(struct fields *fields, const char *name, uint64_t number)
{
    add(fields, name, (struct event_field){.kind = FIELD_NUMBER, .number = number});
}

void fields_add_bool(struct fields *fields, const char *name, bool value)
{
    add(fields, name, (struct event_field){.kind = FIELD_BOOL, .number = value});
}

void fields_add_string(struct fields *fields, const char *name, const char *string)
{
    if (string)
        add(fields, name, (struct event_field){.kind = FIELD_TEXT, .text = text_of(string)});
}

void fields_add_list(struct fields *fields, const char *name, struct text texts)
{
    add(fields, name, (struct event_field){.kind = FIELD_LIST, .text = texts});
}

void fields_add_counters(struct fields *fields, const struct detect_counters *counters)
{
    fields_add_number(fields, "counters.events", counters->events);
    fields_add_number(fields, "counters.commands", counters->commands);
    fields_add_number(fields, "counters.files_changed", counters->files_changed);
    fields_add_number(fields, "counters.connects", counters->connects);
    fields_add_number(fields, "counters.dns_queries", counters->dns_queries);
    fields_add_number(fields, "counters.tool_calls", counters->tool_calls);
    fields_add_number(fields, "counters.denied", counters->denied);
    fields_add_number(fields, "counters.would_deny", counters->would_deny);
    fields_add_number(fields, "counters.alerted", counters->alerted);
    fields_add_number(fields, "counters.secrets_read", counters->secrets_read);
    fields_add_number(fields, "counters.findings", counters->findings);
    for (unsigned cause = 0; cause < DETECT_LOSS_COUNT; cause++) {
        AUTO_FREE char *name = xasprintf("counters.lost.%s", detect_loss_name(cause));

        fields_add_number(fields, name, counters->lost[cause]);
    }
}

void fields_add_engine(struct fields *fields, const struct collector *collector,
                       const struct guard_report *report)
{
    const struct sensor_info *info = sensor_info(collector->sensor);
    AUTO_BUF struct buf gaps = {0};

    fields_add_string(fields, "engine", engine_name(info->engine));
    fields_add_string(fields, "fallback", *info->fallback ? info->fallback : NULL);
    for (const struct gap *gap = sensor_gaps(collector->sensor); gap->id; gap++)
        buf_printf(&gaps, "%s: %s%c", gap->id, gap->text, '\0');
    for (size_t i = 0; report && i < report->gaps.count; i++)
        buf_printf(&gaps, "scan: %s%c", report->gaps.items[i], '\0');
    fields_add_list(fields, "gaps", (struct text){gaps.data, gaps.size});
}

void fields_add_policies(struct fields *fields, const struct session *session)
{
    AUTO_BUF struct buf layers = {0};

    for (unsigned i = 0; i < session->layer_count; i++) {
        const struct layer *layer = session_layer(session, i);
        const char *origin = layer->governing ? "administrator" : "own";

        buf_printf(&layers, "%s %s %s %s%c", i < session->inherited ? "inherited" : origin,
                   layer_mode_name(layer), layer->book->policy->hash, layer->book->policy->name,
                   '\0');
    }
    fields_add_string(fields, "mode", session_mode_name(session));
    fields_add_list(fields, "layers", (struct text){layers.data, layers.size});
}

void announce(struct collector *collector, struct session *session, enum event_type type,
              enum severity severity, const struct fields *fields, const char *message)
{
    struct event event = {.type = type,
                          .severity = (uint8_t)severity,
                          .message = text_of(message),
                          .fields = fields ? fields->items : NULL,
                          .field_count = fields ? fields->count : 0};

    if (session && session_is_silent(session))
        return;
    if (!session && collector->governing) {
        event.policy_name = text_of(collector->governing->policy->name);
        event.policy_hash = text_of(collector->governing->policy->hash);
    }
    detect_emit(session ? session->detect : collector->own, &event);
    collector->read_at = 0;
}

void announce_status(struct collector *collector, struct session *session, enum severity severity,
                     const char *status, const char *format, ...)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_BUF struct buf message = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&message, format, arguments);
    va_end(arguments);
    fields_add_string(&fields, "status", status);
    announce(collector, session, EVENT_STATUS, severity, &fields, buf_string(&message));
    if (session && session->frozen) {
        session_interrupt(collector, session, message.data);
    } else if (session) {
        /* A flood of denials must not hide this. */
        session->notice_clock = 0;
        session_notice(collector, session, message.data);
    } else {
        say("%s", message.data);
        if (severity >= SEVERITY_MEDIUM)
            health_note_incident(collector, status, message.data);
    }
}

static void list_problem(const char *id, bool present, void *list)
{
    if (present)
        buf_append(list, id, strlen(id) + 1);
}

void announce_heartbeat(struct collector *collector)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_HEALTH struct health health = health_assess(collector, NULL);
    AUTO_BUF struct buf problems = {0};
    AUTO_FREE char *message =
        xasprintf("picket is running%s%s", health.problem_count ? ", but " : "",
                  health.problem_count ? health.problems[0].text : "");

    health_each_id(&health, list_problem, &problems);
    fields_add_bool(&fields, "healthy", !health.problem_count);
    fields_add_list(&fields, "problems", (struct text){problems.data, problems.size});
    fields_add_bool(&fields, "applied", health.applied);
    fields_add_string(&fields, "engine", engine_name(sensor_info(collector->sensor)->engine));
    fields_add_bool(&fields, "guarding", !collector->unguarded);
    fields_add_number(&fields, "interval", collector->config.heartbeat_seconds);
    fields_add_number(&fields, "uptime", (clock_ms() - collector->started_at) / 1000);
    fields_add_number(&fields, "sessions", sessions_shown(collector));
    fields_add_counters(&fields, detect_counters(collector->detect));
    for (size_t i = 0; i < collector->config.sink_count; i++) {
        AUTO_FREE char *backlog = xasprintf("sinks.%s.backlog", collector->config.sinks[i].name);
        AUTO_FREE char *lost = xasprintf("sinks.%s.lost", collector->config.sinks[i].name);

        fields_add_number(&fields, backlog, health.sinks[i].backlog);
        fields_add_number(&fields, lost, health.sinks[i].lost);
    }
    announce(collector, NULL, EVENT_HEARTBEAT, SEVERITY_INFO, &fields, message);
}
