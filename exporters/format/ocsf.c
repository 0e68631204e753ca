/*
 * `rest` is a copy of the event. A function that gives a member a place in the event's class clears
 * it there, and what remains is written under `unmapped`.
 */
#include "exporters/format/ocsf.h"

#include <ctype.h>

#include "abi/policy.h"
#include "base/clock.h"
#include "base/list.h"
#include "event/fields.h"
#include "exporters/format/members.h"
#include "exporters/format/ocsf_process.h"

#define PRODUCT                                                                                    \
    "{\"name\":\"picket\",\"vendor_name\":\"picket\",\"version\":\"" PICKET_VERSION "\"}"

enum {
    ACTIVITY_OTHER = 99,
    DIRECTION_INBOUND = 1,
    DIRECTION_OUTBOUND = 2,
    DIRECTION_LOCAL = 4,
    STATUS_FAILURE = 2,
    SEVERITY_HIGHEST = 6,
};

static const struct {
    uint16_t class, activity;
    const char *name; /* of ACTIVITY_OTHER */
} classes[EVENT_TYPE_COUNT] = {
#define X(number, symbol, word, traits, class, activity, name, ...)                                \
    [number] = {class, activity, name},
    EVENT_TYPES(X)
#undef X
};

uint32_t ocsf_class(enum event_type type)
{
    return classes[type].class;
}

enum vocabulary ocsf_op_words(const struct event *event)
{
    if (event->type == EVENT_TOOL_CALL)
        return WORDS_CALL_PHASE;
    return event_subject(event) == EVENT_FILE ? WORDS_FILE_OP : WORDS_OPERATION;
}

static uint32_t activity_of(const struct event *event)
{
    static const uint8_t file_activities[] = {
        [PK_FILE_OPEN] = 14,      [PK_FILE_CREATE] = 1, [PK_FILE_TRUNCATE] = 3,
        [PK_FILE_DELETE] = 4,     [PK_FILE_RENAME] = 5, [PK_FILE_LINK] = 1,
        [PK_FILE_ATTRIBUTES] = 6, [PK_FILE_MOUNT] = 12, [PK_FILE_UNMOUNT] = 13,
    };

    if (event->type == EVENT_FILE && event->op == PK_FILE_OPEN && event->access & PK_ACCESS_WRITE)
        return 3;
    if (event->type == EVENT_FILE && event->op < ARRAY_SIZE(file_activities))
        return file_activities[event->op];
    if (event->type == EVENT_OPERATION && event->op == PK_OP_PROCESS_MEMORY)
        return 3;
    return event->type == EVENT_FINDING && event->update ? 2 : classes[event->type].activity;
}

static void put_classification(struct buf *out, const struct event *event)
{
    uint32_t class = ocsf_class(event->type), activity = activity_of(event);

    json_put_number(out, "class_uid", class);
    json_put_number(out, "category_uid", class / 1000);
    json_put_number(out, "activity_id", activity);
    if (activity == ACTIVITY_OTHER)
        json_put_string(out, "activity_name", classes[event->type].name);
    json_put_number(out, "type_uid", class * 100 + activity);
}

static void put_time(struct buf *out, uint64_t time)
{
    json_put_number(out, "time", time / NS_PER_MS);
    json_put_raw(out, "time_dt", "\"");
    time_format(time, buf_reserve(out, TIME_TEXT_SIZE));
    out->size += TIME_TEXT_SIZE - 1;
    buf_putc(out, '"');
}

/* A static pod's uid is a bare hash, which the schema would refuse. */
static bool is_uuid(struct text text)
{
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    if (text.size != sizeof(form) - 1)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (form[i] == '-' ? text.data[i] != '-' : !isxdigit((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

/* `device` is the one place for a container that every class has. */
static void put_container(struct buf *out, const struct workload *workload)
{
    json_begin(out, "container");
    PUT_PLAIN(out, ocsf, "device.container.", workload, workload);
    if (workload->image.size || workload->image_id.size) {
        json_begin(out, "image");
        json_put_text(out, "uid", workload->image_id.size ? workload->image_id : workload->image);
        PUT_PLAIN(out, ocsf, "device.container.image.", workload, workload);
        json_end(out);
    }
    json_put_optional(out, "runtime", workload->runtime);
    if (workload->pod_uid.size)
        json_put_string(out, "orchestrator", "kubernetes");
    if (is_uuid(workload->pod_uid))
        json_put_text(out, "pod_uuid", workload->pod_uid);
    json_end(out);
}

static void put_device(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "device", "{\"type_id\":0");
    json_put_text(out, "hostname", session->hostname);
    PUT_PLAIN(out, ocsf, "device.", session, session);
    if (session->workload.container_id.size)
        put_container(out, &session->workload);
    json_end(out);
}

static bool is_cut(const struct event_process *process)
{
    return process && process->flags & (PROCESS_ARGS_CUT | PROCESS_PATH_CUT);
}

static void put_metadata(struct buf *out, const struct event *event)
{
    char id[SESSION_ID_SIZE];

    json_put_raw(out, "metadata",
                 "{\"version\":\"1.8.0\",\"product\":" PRODUCT ",\"profiles\":[\"host\","
                 "\"security_control\",\"container\",\"linux/linux_users\",\"datetime\"]");
    put_event_id(out, "uid", event->session, event->sequence);
    put_integer(out, "sequence", event->sequence);
    json_put_string(out, "correlation_uid", session_id_format(event->session->id, id));
    json_put_string(out, "event_code", word_for(WORDS_TYPE, event->type));
    if (event->target_cut || event->second_cut || is_cut(event->process) || is_cut(event->parent))
        json_put_bool(out, "is_truncated", true);
    json_end(out);
}

/* It writes the first member of an object, so the cached text never starts with a comma. */
static void put_acting_process(struct buf *out, const struct event *event,
                               struct actor_cache *cache)
{
    size_t start = out->size;

    if (!cache || event->ancestry_count) {
        ocsf_put_process(out, "process", event);
    } else if (cache->process == event->process && cache->parent == event->parent) {
        buf_append(out, cache->text.data, cache->text.size);
    } else {
        ocsf_put_process(out, "process", event);
        cache->process = event->process;
        cache->parent = event->parent;
        cache->text.size = 0;
        buf_append(&cache->text, out->data + start, out->size - start);
    }
}

static void put_actor(struct buf *out, const struct event *event, struct actor_cache *cache)
{
    enum event_type subject = event_subject(event);
    const struct event_process *alone = subject == EVENT_EXEC ? event->parent : event->process;

    json_begin(out, "actor");
    if (event->process && subject != EVENT_EXEC && subject != EVENT_EXIT)
        put_acting_process(out, event, cache);
    else if (alone)
        ocsf_put_lone_process(out, "process", event->session, alone);
    if (subject == EVENT_TOOL_CALL || out->data[out->size - 1] == '{')
        json_put_text(out, "app_name",
                      event->session->agent.size ? event->session->agent : text_of("unknown"));
    json_end(out);
}

static void put_process_activity(struct buf *out, struct event *rest)
{
    if (event_subject(rest) == EVENT_OPERATION && rest->target_pid) {
        json_begin(out, "process");
        json_put_number(out, "pid", rest->target_pid);
        json_end(out);
    } else if (rest->process) {
        ocsf_put_process(out, "process", rest);
    } else {
        json_put_raw(out, "process", "{\"uid\":\"unknown\"}");
    }
    if (rest->type != EVENT_EXIT)
        return;
    put_exit_code(out, rest);
    if (rest->status == (rest->status & 0xff00))
        rest->status = 0;
}

static void put_endpoint(struct buf *out, struct event *rest)
{
    enum event_type subject = event_subject(rest);
    char address[ADDRESS_TEXT_SIZE];

    json_begin(out, subject == EVENT_LISTEN ? "src_endpoint" : "dst_endpoint");
    if (!event_lacks_address(rest))
        json_put_string(out, "ip", address_format(&rest->address, address));
    json_put_number(out, "port", rest->port);
    if (subject != EVENT_DNS)
        json_put_optional(out, "hostname", rest->target);
    json_end(out);

    json_begin(out, "connection_info");
    json_put_number(out, "direction_id",
                    subject == EVENT_LISTEN ? DIRECTION_INBOUND : DIRECTION_OUTBOUND);
    json_put_optional(out, "protocol_name", text_of(word_for(WORDS_PROTOCOL, rest->protocol)));
    if (rest->protocol)
        json_put_number(out, "protocol_num", rest->protocol);
    json_end(out);
    rest->address = (union pk_address){0};
    rest->port = rest->protocol = 0;
}

static void put_query(struct buf *out, struct event *rest)
{
    json_begin(out, "query");
    json_put_text(out, "hostname", rest->target);
    if (word_for(WORDS_QUERY_TYPE, rest->query_type)) {
        json_put_string(out, "type", word_for(WORDS_QUERY_TYPE, rest->query_type));
        rest->query_type = 0;
    }
    json_end(out);
}

static void put_socket(struct buf *out, const struct event *event)
{
    json_begin(out, "dst_endpoint");
    json_put_text(out, "name", event->target);
    json_end(out);
    json_begin(out, "connection_info");
    json_put_number(out, "direction_id", DIRECTION_LOCAL);
    json_put_string(out, "protocol_name", "unix");
    json_end(out);
}

static void put_tool_call(struct buf *out, const struct event *event)
{
    json_begin(out, "api");
    json_put_text(out, "operation", event->target);
    if (event_field_text(event, FIELD_TOOL_CALL_ID).size) {
        json_begin(out, "request");
        json_put_text(out, "uid", event_field_text(event, FIELD_TOOL_CALL_ID));
        json_end(out);
    }
    json_end(out);
    json_begin(out, "src_endpoint");
    json_put_text(out, "hostname", event->session->hostname);
    json_end(out);
}

/* Writes who did what. A finding has the same members as its evidence. */
static void put_subject(struct buf *out, struct event *rest, struct actor_cache *cache)
{
    enum event_type subject = event_subject(rest);
    uint32_t class = ocsf_class(subject);

    if (rest->process || rest->type == EVENT_FINDING || class / 1000 == 1 || class == CLASS_API)
        put_actor(out, rest, cache);
    switch (class) {
    case CLASS_PROCESS:
        put_process_activity(out, rest);
        return;
    case CLASS_FILE:
        ocsf_put_file(out, "file", rest->target, rest->mode);
        if (rest->type == EVENT_FILE && rest->second.size) {
            ocsf_put_file(out, "file_result", rest->second, rest->mode);
            rest->second = (struct text){0};
        }
        break;
    case CLASS_NETWORK:
        if (subject == EVENT_UNIX)
            put_socket(out, rest);
        else
            put_endpoint(out, rest);
        break;
    case CLASS_DNS:
        put_endpoint(out, rest);
        put_query(out, rest);
        break;
    case CLASS_API:
        put_tool_call(out, rest);
        break;
    default:
        return;
    }
    rest->target = (struct text){0};
}

static void put_finding(struct buf *out, struct event *rest)
{
    json_begin(out, "finding_info");
    put_finding_id(out, "uid", rest);
    json_put_optional(out, "title", rest->message);
    json_put_raw(out, "analytic", "{\"type_id\":1");
    json_put_text(out, "uid", rest->rule);
    json_end(out);
    if (rest->related) {
        json_put_raw(out, "related_events", "[{");
        put_event_id(out, "uid", rest->session, rest->related);
        buf_puts(out, "}]");
    }
    json_end(out);
    json_put_raw(out, "evidences", "[{");
    put_subject(out, rest, NULL);
    buf_puts(out, "}]");
    rest->update = false;
}

static void put_attacks(struct buf *out, struct text attacks)
{
    json_begin_list(out, "attacks");
    for (struct text id; list_next(&attacks, &id);) {
        const char *dot = memchr(id.data, '.', id.size);

        json_put_raw(out, NULL, "{\"technique\":{");
        json_put_text(out, "uid", dot ? (struct text){id.data, (size_t)(dot - id.data)} : id);
        if (dot) {
            buf_puts(out, "},\"sub_technique\":{");
            json_put_text(out, "uid", id);
        }
        buf_puts(out, "}}");
    }
    json_end_list(out);
}

static void put_verdict(struct buf *out, const struct event *event)
{
    bool finding = event->type == EVENT_FINDING;

    if (event->outcome < ARRAY_SIZE(ocsf_outcomes) && has_verdict(event)) {
        json_put_number(out, "action_id", ocsf_outcomes[event->outcome].action);
        json_put_number(out, "disposition_id", ocsf_outcomes[event->outcome].disposition);
    }
    if ((event->outcome == PK_DENIED && !finding) || event->type == EVENT_ATTEMPT)
        json_put_number(out, "status_id", STATUS_FAILURE);
    if (finding || (event->outcome >= PK_ALERTED && !(event->flags & PK_FLAG_QUIET)))
        json_put_bool(out, "is_alert", true);
    PUT_PLAIN_OBJECT(out, ocsf, "", "policy", event, event);
    if (event->attacks.size)
        put_attacks(out, event->attacks);
}

static void put_own(struct buf *out, const struct event *rest)
{
    const struct event_session *session = rest->session;

    json_begin(out, "picket");
    json_put_number(out, "owner", session->uid);
    PUT_PLAIN(out, ocsf, "unmapped.picket.", session, session);
    PUT_PLAIN(out, ocsf, "unmapped.picket.", workload, &session->workload);
    PUT_PLAIN_OBJECT(out, ocsf, "unmapped.picket.", "pod", workload, &session->workload);
    put_parent_sessions(out, "parent_sessions", session);
    if (event_subject(rest) == EVENT_FILE || rest->op)
        put_keyword(out, "op", ocsf_op_words(rest), rest->op);
    PUT_PLAIN(out, ocsf, "unmapped.picket.", event, rest);
    if (!rest->process && rest->parent)
        ocsf_put_lone_process(out, "parent", session, rest->parent);
    /* OCSF's own `ancestry` has room for only a few of a process's members. */
    if (rest->ancestry_count) {
        json_begin_list(out, "ancestry");
        for (size_t i = 0; i < rest->ancestry_count; i++)
            ocsf_put_lone_process(out, NULL, session, &rest->ancestry[i]);
        json_end_list(out);
    }
    json_end(out);
}

static void put_unmapped(struct buf *out, const struct event *rest)
{
    size_t before;

    json_begin(out, "unmapped");
    before = begin_optional(out, "agent");
    PUT_PLAIN(out, ocsf, "unmapped.agent.", session, rest->session);
    PUT_PLAIN(out, ocsf, "unmapped.agent.", event, rest);
    fields_put_nested(out, rest, "agent.");
    end_optional(out, before);
    PUT_PLAIN(out, ocsf, "unmapped.", event, rest);
    fields_put_nested(out, rest, "");
    put_own(out, rest);
    json_end(out);
}

void ocsf_encode_cached(struct buf *out, const struct event *event, struct actor_cache *cache)
{
    struct event rest = *event;

    json_begin(out, NULL);
    put_classification(out, event);
    put_time(out, event->time);
    json_put_number(out, "severity_id", MIN_OF(MAX_OF(event->severity, 1), SEVERITY_HIGHEST));
    put_metadata(out, event);
    put_device(out, event->session);
    if (event->type == EVENT_FINDING)
        put_finding(out, &rest);
    else
        put_subject(out, &rest, cache);
    if (ocsf_class(event->type) == CLASS_LIFECYCLE)
        json_put_raw(out, "app", PRODUCT);
    PUT_PLAIN(out, ocsf, "", event, event);
    if (event->count || event->type == EVENT_LOSS)
        put_integer(out, "count", event->count);
    put_verdict(out, event);
    put_unmapped(out, &rest);
    json_end(out);
}

void ocsf_encode(struct buf *out, const struct event *event)
{
    ocsf_encode_cached(out, event, NULL);
}
