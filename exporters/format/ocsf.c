/* Each function here clears in `rest` the members that it gave a place. What is left is unmapped.
 */
#include "exporters/format/ocsf.h"

#include <sys/wait.h>

#include "abi/image.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/mem.h"
#include "exporters/format/ocsf_parts.h"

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
} classes[EVENT_TYPE_LAST + 1] = {
    [EVENT_EXEC] = {CLASS_PROCESS, 1, NULL},
    [EVENT_EXIT] = {CLASS_PROCESS, 2, NULL},
    [EVENT_FILE] = {CLASS_FILE, ACTIVITY_OTHER, "Other"},
    [EVENT_CONNECT] = {CLASS_NETWORK, 1, NULL},
    [EVENT_LISTEN] = {CLASS_NETWORK, 7, NULL},
    [EVENT_UNIX] = {CLASS_NETWORK, 1, NULL},
    [EVENT_DNS] = {CLASS_DNS, 1, NULL},
    [EVENT_OPERATION] = {CLASS_PROCESS, ACTIVITY_OTHER, "Privileged Operation"},
    [EVENT_FINDING] = {CLASS_FINDING, 1, NULL},
    [EVENT_START] = {CLASS_LIFECYCLE, 3, NULL},
    [EVENT_STOP] = {CLASS_LIFECYCLE, 4, NULL},
    [EVENT_POLICY] = {CLASS_LIFECYCLE, 8, NULL},
    [EVENT_HEARTBEAT] = {CLASS_LIFECYCLE, ACTIVITY_OTHER, "Heartbeat"},
    [EVENT_STATUS] = {CLASS_LIFECYCLE, ACTIVITY_OTHER, "Status"},
    [EVENT_LOSS] = {CLASS_ERROR, 1, NULL},
    [EVENT_CHECKPOINT] = {CLASS_LIFECYCLE, ACTIVITY_OTHER, "Checkpoint"},
    [EVENT_TOOL_CALL] = {CLASS_API, ACTIVITY_OTHER, "Tool Call"},
    [EVENT_PROXY] = {CLASS_NETWORK, 1, NULL},
    [EVENT_ATTEMPT] = {CLASS_FILE, 14, NULL},
};

uint32_t ocsf_class(enum event_type type)
{
    return classes[type].class;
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

static void put_session_id(struct buf *out, const struct event_session *session)
{
    char id[SESSION_ID_SIZE];

    buf_puts(out, session_id_format(session->id, id));
}

/* An event's id up to its number. Leaves the string open. */
static void begin_uid(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "uid", "\"");
    json_escape(out, session->boot_id);
    buf_putc(out, ':');
    put_session_id(out, session);
    buf_putc(out, ':');
}

static void begin_metadata(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "metadata",
                 "{\"version\":\"1.8.0\",\"product\":" PRODUCT ",\"profiles\":[\"host\","
                 "\"security_control\",\"container\",\"linux/linux_users\",\"datetime\"]");
    begin_uid(out, session);
}

static void put_correlation(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "correlation_uid", "\"");
    put_session_id(out, session);
    buf_putc(out, '"');
}

static void put_device(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "device", "{\"type_id\":0");
    json_put_text(out, "hostname", session->hostname);
    json_put_optional(out, "uid", session->machine_id);
    json_put_optional(out, "boot_uid", session->boot_id);
    ocsf_put_container(out, &session->workload);
    json_end(out);
}

static bool is_cut(const struct event_process *process)
{
    return process && process->flags & (PROCESS_ARGS_CUT | PROCESS_PATH_CUT);
}

static void put_metadata(struct buf *out, struct fragments *known, const struct event *event)
{
    fragment_of_session(out, known, event->session, begin_metadata);
    json_digits(out, event->sequence);
    buf_putc(out, '"');
    put_integer(out, "sequence", event->sequence);
    fragment_of_session(out, known, event->session, put_correlation);
    json_put_string(out, "event_code", word_for(WORDS_TYPE, event->type));
    if (event->target_cut || event->second_cut || is_cut(event->process) || is_cut(event->parent))
        json_put_bool(out, "is_truncated", true);
    json_end(out);
    fragment_of_session(out, known, event->session, put_device);
}

static void put_actor(struct buf *out, struct fragments *known, const struct event *event)
{
    enum event_type subject = event_subject(event);
    const struct event_process *alone = subject == EVENT_EXEC ? event->parent : event->process;

    json_begin(out, "actor");
    if (event->process && subject != EVENT_EXEC && subject != EVENT_EXIT) {
        ocsf_put_process(out, known, "process", event);
    } else if (alone) {
        ocsf_begin_process(out, known, "process", event->session, alone);
        json_end(out);
    }
    if (subject == EVENT_TOOL_CALL || out->data[out->size - 1] == '{')
        json_put_text(out, "app_name",
                      event->session->agent.size ? event->session->agent : text_of("unknown"));
    json_end(out);
}

static void put_process_activity(struct buf *out, struct fragments *known, struct event *rest)
{
    int status = (int)rest->status;

    if (event_subject(rest) == EVENT_OPERATION && rest->target_pid) {
        json_begin(out, "process");
        json_put_number(out, "pid", rest->target_pid);
        json_end(out);
    } else if (rest->process) {
        ocsf_put_process(out, known, "process", rest);
    } else {
        json_put_raw(out, "process", "{\"uid\":\"unknown\"}");
    }
    if (rest->type != EVENT_EXIT)
        return;
    json_put_number(out, "exit_code",
                    WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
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

/* Who did what. A finding has the same members, as its evidence. */
static void put_subject(struct buf *out, struct fragments *known, struct event *rest)
{
    enum event_type subject = event_subject(rest);
    uint32_t class = subject <= EVENT_TYPE_LAST ? ocsf_class(subject) : 0;

    if (rest->process || rest->type == EVENT_FINDING || class / 1000 == 1 || class == CLASS_API)
        put_actor(out, known, rest);
    switch (class) {
    case CLASS_PROCESS:
        put_process_activity(out, known, rest);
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

static void put_finding(struct buf *out, struct fragments *known, struct event *rest)
{
    json_begin(out, "finding_info");
    begin_uid(out, rest->session);
    json_digits(out, rest->related);
    buf_putc(out, ':');
    json_escape(out, rest->rule);
    buf_putc(out, '"');
    json_put_optional(out, "title", rest->message);
    json_put_raw(out, "analytic", "{\"type_id\":1");
    json_put_text(out, "uid", rest->rule);
    json_end(out);
    if (rest->related) {
        json_put_raw(out, "related_events", "[{");
        begin_uid(out, rest->session);
        json_digits(out, rest->related);
        buf_puts(out, "\"}]");
    }
    json_end(out);
    json_put_raw(out, "evidences", "[{");
    put_subject(out, known, rest);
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

static void put_policy(struct buf *out, const struct event *event)
{
    json_begin(out, "policy");
    json_put_optional(out, "name", event->policy_name);
    json_put_optional(out, "uid", event->policy_hash);
    json_end(out);
}

static void put_verdict(struct buf *out, const struct event *event)
{
    bool finding = event->type == EVENT_FINDING;

    if (event->outcome < ARRAY_SIZE(ocsf_outcomes) &&
        (event->outcome || event->type <= EVENT_FINDING || event->flags & PK_FLAG_CLAIMED)) {
        json_put_number(out, "action_id", ocsf_outcomes[event->outcome].action);
        json_put_number(out, "disposition_id", ocsf_outcomes[event->outcome].disposition);
    }
    if ((event->outcome == PK_DENIED && !finding) || event->type == EVENT_ATTEMPT)
        json_put_number(out, "status_id", STATUS_FAILURE);
    if (finding || (event->outcome >= PK_ALERTED && !(event->flags & PK_FLAG_QUIET)))
        json_put_bool(out, "is_alert", true);
    if (event->policy_name.size || event->policy_hash.size)
        put_policy(out, event);
    if (event->attacks.size)
        put_attacks(out, event->attacks);
}

static void put_ending(struct buf *out, const struct event *rest)
{
    if (ocsf_class(rest->type) == CLASS_LIFECYCLE)
        json_put_raw(out, "app", PRODUCT);
    json_put_optional(out, "message", rest->message);
    if (rest->count || rest->type == EVENT_LOSS)
        put_integer(out, "count", rest->count);
    put_verdict(out, rest);
    ocsf_put_unmapped(out, rest);
    json_end(out);
}

void ocsf_encode_with(struct buf *out, struct fragments *known, const struct event *event)
{
    struct event rest = {
        .type = event->type, .op = event->op, .access = event->access, .update = event->update};

    json_begin(out, NULL);
    fragment_of_shape(out, known, &rest, put_classification);
    put_time(out, event->time);
    json_put_number(out, "severity_id", MIN_OF(MAX_OF(event->severity, 1), SEVERITY_HIGHEST));
    put_metadata(out, known, event);
    rest = *event;
    if (event->type == EVENT_FINDING)
        put_finding(out, known, &rest);
    else
        put_subject(out, known, &rest);
    rest.time = rest.sequence = 0;
    if (rest.process)
        rest.process = rest.parent = NULL;
    fragment_of_shape(out, known, &rest, put_ending);
}

void ocsf_encode(struct buf *out, const struct event *event)
{
    ocsf_encode_with(out, NULL, event);
}
