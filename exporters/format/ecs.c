#include "exporters/format/ecs.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "abi/policy.h"
#include "base/list.h"
#include "event/fields.h"
#include "exporters/format/ecs_process.h"
#include "exporters/format/members.h"

static const struct {
    const char *category, *type, *second_type;
} classes[EVENT_TYPE_COUNT] = {
#define X(number, symbol, word, traits, class, activity, name, ...) [number] = {__VA_ARGS__},
    EVENT_TYPES(X)
#undef X
};

/* For a rename or link, `file` is the new name, as rules for ECS expect. The target is the old. */
static bool has_new_name(const struct event *event)
{
    return event_subject(event) == EVENT_FILE && event->second.size &&
           (event->op == PK_FILE_RENAME || event->op == PK_FILE_LINK);
}

static const char *type_of(const struct event *event)
{
    if (event->type == EVENT_FILE && event->op == PK_FILE_OPEN)
        return event->access & PK_ACCESS_WRITE ? "change" : "access";
    if (event->type == EVENT_FILE && (event->op == PK_FILE_CREATE || event->op == PK_FILE_LINK))
        return "creation";
    if (event->type == EVENT_FILE && event->op == PK_FILE_DELETE)
        return "deletion";
    if (event->type == EVENT_FINDING && event->outcome == PK_DENIED)
        return "denied";
    if (event->type == EVENT_TOOL_CALL &&
        text_equal(event_field_text(event, FIELD_TOOL_CALL_PHASE), text_of("after")))
        return "end";
    return classes[event->type].type;
}

static void put_classification(struct buf *out, const struct event *event)
{
    enum event_type subject = event_subject(event);

    json_put_string(out, "kind", event->type == EVENT_FINDING ? "alert" : "event");
    json_begin_list(out, "category");
    json_put_string(out, NULL, classes[event->type].category);
    json_end_list(out);
    json_begin_list(out, "type");
    json_put_string(out, NULL, type_of(event));
    if (classes[event->type].second_type)
        json_put_string(out, NULL, classes[event->type].second_type);
    if (type_has(event->type, TRAIT_NETWORK) && event->outcome == PK_DENIED)
        json_put_string(out, NULL, "denied");
    json_end_list(out);
    put_keyword(out, "code", WORDS_TYPE, event->type);
    if (subject == EVENT_FILE && event->op == PK_FILE_OPEN && event->access & PK_ACCESS_WRITE)
        json_put_string(out, "action", "write");
    else if (subject == EVENT_FILE || subject == EVENT_OPERATION)
        put_keyword(out, "action", subject == EVENT_FILE ? WORDS_FILE_OP : WORDS_OPERATION,
                    event->op);
    else
        put_keyword(out, "action", WORDS_TYPE, subject ?: event->type);
}

static void put_event(struct buf *out, const struct event *event)
{
    json_put_raw(out, "event", "{\"module\":\"picket\",\"dataset\":\"picket.events\"");
    put_event_id(out, "id", event->session, event->sequence);
    put_integer(out, "sequence", event->sequence);
    put_classification(out, event);
    json_put_number(out, "severity", MAX_OF(event->severity, 1));
    /* Other calls are evaluated before they run, so picket does not know how they ended. */
    if (event->outcome == PK_DENIED || event->type == EVENT_ATTEMPT)
        json_put_string(out, "outcome", "failure");
    else if (event->type == EVENT_EXEC)
        json_put_string(out, "outcome", "success");
    json_end(out);
}

static void put_host(struct buf *out, const struct event_session *session)
{
    json_put_raw(out, "host", "{\"os\":{\"type\":\"linux\"}");
    PUT_PLAIN(out, ecs, "host.", session, session);
    PUT_PLAIN_OBJECT(out, ecs, "host.", "boot", session, session);
    json_end(out);
}

static void put_container(struct buf *out, const struct workload *workload)
{
    size_t before;

    json_begin(out, "container");
    PUT_PLAIN(out, ecs, "container.", workload, workload);
    before = begin_optional(out, "image");
    PUT_PLAIN(out, ecs, "container.image.", workload, workload);
    if (workload->image_id.size) {
        json_put_raw(out, "hash", "{\"all\":[");
        json_put_text(out, NULL, workload->image_id);
        buf_puts(out, "]}");
    }
    end_optional(out, before);
    json_end(out);
}

static void put_workload(struct buf *out, const struct workload *workload)
{
    if (workload->container_id.size)
        put_container(out, workload);
    if (!workload->pod_uid.size && !workload->pod_name.size && !workload->pod_namespace.size)
        return;
    json_put_raw(out, "orchestrator", "{\"type\":\"kubernetes\"");
    PUT_PLAIN(out, ecs, "orchestrator.", workload, workload);
    json_put_raw(out, "resource", "{\"type\":\"pod\"");
    PUT_PLAIN(out, ecs, "orchestrator.resource.", workload, workload);
    buf_puts(out, "}}");
}

/* Indexed by IFTODT() of a mode. */
static const char *const file_types[IFTODT(S_IFMT) + 1] = {
    [DT_REG] = "file",  [DT_DIR] = "dir",    [DT_LNK] = "symlink", [DT_SOCK] = "socket",
    [DT_FIFO] = "fifo", [DT_CHR] = "device", [DT_BLK] = "device",
};

static void put_file(struct buf *out, struct text path, uint16_t mode)
{
    const char *end = path.data + path.size;
    const char *slash = memrchr(path.data, '/', path.size);
    const char *name = slash ? slash + 1 : path.data;
    const char *dot = memrchr(name, '.', (size_t)(end - name));
    char octal[sizeof("7777")];

    json_begin(out, "file");
    json_put_text(out, "path", path);
    json_put_optional(out, "name", (struct text){name, (size_t)(end - name)});
    if (slash)
        json_put_text(out, "directory",
                      (struct text){path.data, MAX_OF((size_t)(slash - path.data), 1)});
    if (dot && dot > name)
        json_put_optional(out, "extension", (struct text){dot + 1, (size_t)(end - dot - 1)});
    json_put_optional(out, "type", text_of(file_types[IFTODT(mode)]));
    if (mode & ALLPERMS) {
        snprintf(octal, sizeof(octal), "%03o", mode & ALLPERMS);
        json_put_string(out, "mode", octal);
    }
    json_end(out);
}

static void put_endpoint(struct buf *out, const struct event *event, enum event_type subject)
{
    char address[ADDRESS_TEXT_SIZE];

    json_begin(out, subject == EVENT_LISTEN ? "server" : "destination");
    if (!event_lacks_address(event))
        json_put_string(out, "ip", address_format(&event->address, address));
    json_put_number(out, "port", event->port);
    if (subject == EVENT_CONNECT || subject == EVENT_PROXY)
        json_put_optional(out, "domain", event->target);
    json_end(out);

    json_begin(out, "network");
    json_put_string(out, "direction", subject == EVENT_LISTEN ? "ingress" : "egress");
    if (!event_lacks_address(event))
        json_put_string(out, "type", strchr(address, ':') ? "ipv6" : "ipv4");
    json_put_optional(out, "transport", text_of(word_for(WORDS_PROTOCOL, event->protocol)));
    if (event->protocol)
        put_digits_as_text(out, "iana_number", event->protocol);
    if (subject == EVENT_DNS)
        json_put_string(out, "protocol", "dns");
    json_end(out);
}

static void put_socket(struct buf *out, struct text path)
{
    json_begin(out, "destination");
    json_put_text(out, "address", path);
    json_end(out);
    json_put_raw(out, "network", "{\"transport\":\"unix\"}");
}

static void put_question(struct buf *out, const struct event *event)
{
    json_put_raw(out, "dns", "{\"type\":\"query\",\"question\":{");
    json_put_text(out, "name", event->target);
    if (event->query_type)
        put_keyword(out, "type", WORDS_QUERY_TYPE, event->query_type);
    buf_puts(out, "}}");
}

static void put_subject(struct buf *out, const struct event *event)
{
    enum event_type subject = event_subject(event);

    if (subject == EVENT_UNIX)
        put_socket(out, event->target);
    else if (type_has(subject, TRAIT_NETWORK))
        put_endpoint(out, event, subject);
    else if (has_new_name(event))
        put_file(out, event->second, event->mode);
    else if (event->target.size && subject != EVENT_TOOL_CALL)
        put_file(out, event->target, event->mode);
    if (subject == EVENT_DNS)
        put_question(out, event);
}

static void put_agent_and_tool(struct buf *out, const struct event *event)
{
    size_t all = begin_optional(out, "gen_ai"), part, call;

    PUT_PLAIN_OBJECT(out, ecs, "gen_ai.", "agent", session, event->session);
    part = begin_optional(out, "tool");
    if (event_subject(event) == EVENT_TOOL_CALL)
        json_put_optional(out, "name", event->target);
    call = begin_optional(out, "call");
    json_put_optional(out, "id", event_field_text(event, FIELD_TOOL_CALL_ID));
    end_optional(out, call);
    end_optional(out, part);
    end_optional(out, all);
}

static void put_rule(struct buf *out, const struct event *event)
{
    size_t before = begin_optional(out, "rule");

    json_put_optional(out, "id", event->rule);
    if (event->type == EVENT_FINDING)
        json_put_optional(out, "name", event->message);
    PUT_PLAIN(out, ecs, "rule.", event, event);
    end_optional(out, before);
}

static void put_threat(struct buf *out, struct text attacks)
{
    struct text rest = attacks, id;

    json_put_raw(out, "threat", "{\"framework\":\"MITRE ATT&CK\",\"technique\":{\"id\":[");
    while (list_next(&rest, &id)) {
        const char *dot = memchr(id.data, '.', id.size);

        json_put_text(out, NULL, (struct text){id.data, dot ? (size_t)(dot - id.data) : id.size});
    }
    json_end_list(out);
    if (memchr(attacks.data, '.', attacks.size)) {
        json_put_raw(out, "subtechnique", "{\"id\":[");
        while (list_next(&attacks, &id)) {
            if (memchr(id.data, '.', id.size))
                json_put_text(out, NULL, id);
        }
        buf_puts(out, "]}");
    }
    buf_puts(out, "}}");
}

static void put_session(struct buf *out, const struct event_session *session)
{
    char id[SESSION_ID_SIZE];

    json_begin(out, "session");
    json_put_string(out, "id", session_id_format(session->id, id));
    put_digits_as_text(out, "owner", session->uid);
    PUT_PLAIN(out, ecs, "picket.session.", workload, &session->workload);
    PUT_PLAIN(out, ecs, "picket.session.", session, session);
    put_parent_sessions(out, "parents", session);
    json_end(out);
}

static void put_finding(struct buf *out, const struct event *event)
{
    json_begin(out, "finding");
    put_finding_id(out, "id", event);
    json_put_bool(out, "update", event->update);
    if (event->related)
        put_event_id(out, "event_id", event->session, event->related);
    if (event->related_type)
        put_keyword(out, "event_code", WORDS_TYPE, event->related_type);
    json_end(out);
}

/* The keys for an event's `target` and `second`, where ECS has no field for them. */
struct text_names {
    const char *target_cut, *second, *second_cut;
};

static struct text_names names_for(const struct event *event)
{
    if (has_new_name(event))
        return (struct text_names){"old_path_cut", NULL, "path_cut"};
    if (event_subject(event) == EVENT_TOOL_CALL)
        return (struct text_names){"path_cut", "tool_input", "tool_input_cut"};
    if (event_subject(event) == EVENT_DNS)
        return (struct text_names){"path_cut", "tunnel_domain", "second_cut"};
    return (struct text_names){"path_cut", "second", "second_cut"};
}

static void put_own_subject(struct buf *out, const struct event *event)
{
    enum event_type subject = event_subject(event);
    struct text_names names = names_for(event);
    int status = (int)event->status;

    if (names.second)
        json_put_optional(out, names.second, event->second);
    else
        json_put_text(out, "old_path", event->target);
    if (event->target_cut)
        json_put_bool(out, names.target_cut, true);
    if (event->second_cut)
        json_put_bool(out, names.second_cut, true);
    if (event->target_pid)
        json_put_number(out, "target_pid", event->target_pid);
    if (subject == EVENT_EXIT && WIFSIGNALED(status))
        json_put_number(out, "signal", WTERMSIG(status));
    else if (subject != EVENT_EXIT && event->status)
        json_put_number(out, "argument", event->status);
}

/* Writes the object `picket`, which holds everything that ECS has no field for. */
static void put_own(struct buf *out, const struct event *event)
{
    size_t before;

    json_begin(out, "picket");
    put_session(out, event->session);
    if (event->role)
        put_keyword(out, "role", WORDS_ROLE, event->role);
    if (has_verdict(event))
        put_keyword(out, "outcome", WORDS_OUTCOME, event->outcome);
    PUT_PLAIN(out, ecs, "picket.", event, event);
    if (event->count || event->type == EVENT_LOSS)
        put_integer(out, "count", event->count);
    if (event->type == EVENT_FINDING)
        put_finding(out, event);
    put_own_subject(out, event);
    ecs_put_process_extras(out, event);
    before = begin_optional(out, "detail");
    fields_put_nested(out, event, "");
    end_optional(out, before);
    json_end(out);
}

void ecs_encode(struct buf *out, const struct event *event)
{
    char time[TIME_TEXT_SIZE];

    json_put_raw(out, NULL,
                 ECS_OPENING ",\"version\":\"" PICKET_VERSION
                             "\"},\"ecs\":{\"version\":\"9.4.0\"}");
    json_put_string(out, "@timestamp", time_format(event->time, time));
    put_event(out, event);
    put_host(out, event->session);
    put_workload(out, &event->session->workload);
    PUT_PLAIN(out, ecs, "", event, event);
    ecs_put_process(out, event);
    put_subject(out, event);
    put_agent_and_tool(out, event);
    put_rule(out, event);
    if (event->attacks.size)
        put_threat(out, event->attacks);
    put_own(out, event);
    json_end(out);
}
