#include "daemon/sessions/announce.h"

#include "daemon/core/intake.h"
#include "daemon/sessions/admin_policy.h"

void fields_free(struct fields *fields)
{
    strings_free(&fields->owned);
    free(fields->items);
}

static struct text keep(struct fields *fields, struct text text)
{
    char *copy = xmemdup(text.data, text.size);

    *ARRAY_PUSH(fields->owned.items, fields->owned.count) = copy;
    return (struct text){copy, text.size};
}

void fields_add(struct fields *fields, struct event_field field)
{
    field.name = keep(fields, field.name);
    field.text = keep(fields, field.text);
    *ARRAY_PUSH(fields->items, fields->count) = field;
}

void fields_add_number(struct fields *fields, enum field_id id, uint64_t number)
{
    fields_add(fields, field_number(id, number));
}

void fields_add_bool(struct fields *fields, enum field_id id, bool value)
{
    fields_add(fields, field_bool(id, value));
}

void fields_add_string(struct fields *fields, enum field_id id, const char *string)
{
    if (string)
        fields_add(fields, field_text(id, text_of(string)));
}

void fields_add_list(struct fields *fields, enum field_id id, struct text texts)
{
    fields_add(fields, field_list(id, texts));
}

void fields_add_counters(struct fields *fields, const struct ingest_counters *counters)
{
    fields_add_number(fields, FIELD_COUNTERS_EVENTS, counters->events);
    fields_add_number(fields, FIELD_COUNTERS_COMMANDS, counters->commands);
    fields_add_number(fields, FIELD_COUNTERS_FILES_CHANGED, counters->files_changed);
    fields_add_number(fields, FIELD_COUNTERS_CONNECTS, counters->connects);
    fields_add_number(fields, FIELD_COUNTERS_DNS_QUERIES, counters->dns_queries);
    fields_add_number(fields, FIELD_COUNTERS_TOOL_CALLS, counters->tool_calls);
    fields_add_number(fields, FIELD_COUNTERS_DENIED, counters->denied);
    fields_add_number(fields, FIELD_COUNTERS_WOULD_DENY, counters->would_deny);
    fields_add_number(fields, FIELD_COUNTERS_ALERTED, counters->alerted);
    fields_add_number(fields, FIELD_COUNTERS_SECRETS_READ, counters->secrets_read);
    fields_add_number(fields, FIELD_COUNTERS_FINDINGS, counters->findings);
    for (unsigned cause = 0; cause < INGEST_LOSS_COUNT; cause++) {
        AUTO_BUF struct buf name = {0};

        fields_add(fields, field_for(field_number(FIELD_COUNTERS_LOST, counters->lost[cause]),
                                     ingest_loss_name(cause), &name));
    }
}

void fields_add_engine(struct fields *fields, const struct guard_report *report)
{
    const struct sensor_info *info = sensor_info(collector.sensor);
    AUTO_BUF struct buf gaps = {0};

    fields_add_string(fields, FIELD_ENGINE, engine_name(info->engine));
    fields_add_string(fields, FIELD_FALLBACK, *info->fallback ? info->fallback : NULL);
    for (const struct gap *gap = sensor_gaps(collector.sensor); gap->id; gap++)
        buf_printf(&gaps, "%s: %s%c", gap->id, gap->text, '\0');
    for (size_t i = 0; report && i < report->gaps.count; i++)
        buf_printf(&gaps, "scan: %s%c", report->gaps.items[i], '\0');
    fields_add_list(fields, FIELD_GAPS, (struct text){gaps.data, gaps.size});
}

void fields_add_policies(struct fields *fields, const struct session *session)
{
    AUTO_BUF struct buf layers = {0};

    for (unsigned i = 0; i < session->layer_count; i++) {
        const struct layer *layer = session_layer(session, i);
        const char *origin = layer->administrator ? "administrator" : "own";

        buf_printf(&layers, "%s %s %s %s%c", i < session->inherited ? "inherited" : origin,
                   layer_mode_name(layer), layer->cached->policy->hash, layer->cached->policy->name,
                   '\0');
    }
    fields_add_string(fields, FIELD_MODE, session_mode_name(session));
    fields_add_list(fields, FIELD_LAYERS, (struct text){layers.data, layers.size});
}

void announce(struct session *session, enum event_type type, enum severity severity,
              const struct fields *fields, const char *message)
{
    struct event event = {.type = type,
                          .severity = (uint8_t)severity,
                          .message = text_of(message),
                          .fields = fields ? fields->items : NULL,
                          .field_count = fields ? fields->count : 0};

    if (session && session_is_silent(session))
        return;
    if (!session && admin_policy()) {
        event.policy_name = text_of(admin_policy()->policy->name);
        event.policy_hash = text_of(admin_policy()->policy->hash);
    }
    ingest_emit(session ? session->ingest : collector.own, &event);
    intake_read_soon();
}

static struct incident *incidents;
static size_t incident_count;

static void note_incident(const char *status, const char *message)
{
    size_t i = 0;

    while (i < incident_count && strcmp(incidents[i].status, status) != 0)
        i++;
    if (i == incident_count)
        ARRAY_PUSH(incidents, incident_count)->status = status;
    free(incidents[i].message);
    incidents[i].message = xstrdup(message);
    incidents[i].time = clock_ns(CLOCK_REALTIME);
}

const struct incident *incident_at(size_t index)
{
    return index < incident_count ? &incidents[index] : NULL;
}

void announce_status(struct session *session, enum severity severity, const char *status,
                     const char *format, ...)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_BUF struct buf message = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&message, format, arguments);
    va_end(arguments);
    fields_add_string(&fields, FIELD_STATUS, status);
    announce(session, EVENT_STATUS, severity, &fields, buf_string(&message));
    if (session && session->frozen) {
        session_interrupt(session, message.data);
    } else if (session) {
        /* A flood of denials must not hide this. */
        session->notice_clock = 0;
        session_notice(session, message.data);
    } else {
        say("%s", message.data);
        if (severity >= SEVERITY_MEDIUM)
            note_incident(status, message.data);
    }
}
