#include "exporters/format/ocsf_decode.h"

#include <jansson.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/list.h"
#include "event/members.h"
#include "exporters/format/ocsf.h"
#include "exporters/format/ocsf_process.h"

enum {
    FIELDS_MAX = 1024,
    FIELD_NAME_MAX = 256,
};

/* These treat a null or mistyped value as absent. */
static json_t *get(const json_t *object, const char *key)
{
    return json_object_get(object, key);
}

static uint64_t get_number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(get(object, key));
}

static const char *get_string(const json_t *object, const char *key)
{
    const char *string = json_string_value(get(object, key));

    return string ? string : "";
}

static struct text parsed(const json_t *value)
{
    return (struct text){json_string_value(value), json_string_length(value)};
}

static struct text keep(struct ocsf_decoder *decoder, struct buf *buf)
{
    *ARRAY_PUSH(decoder->owned, decoder->owned_count) = buf->data;
    return (struct text){buf->data, buf->size};
}

static struct text recover(struct ocsf_decoder *decoder, struct text text)
{
    struct buf bytes = {0};

    if (!text.size || !memchr(text.data, 0xef, text.size))
        return text;
    json_recover(&bytes, text);
    return keep(decoder, &bytes);
}

static struct text get_text(struct ocsf_decoder *decoder, const json_t *object, const char *key)
{
    return recover(decoder, parsed(get(object, key)));
}

/* A number with no word is a string of digits, or in older logs an integer. */
static bool is_numeric(const json_t *value)
{
    const char *text = json_string_value(value);

    return json_is_integer(value) || (text && *text >= '0' && *text <= '9');
}

static uint32_t word_value(const json_t *value, enum vocabulary vocabulary)
{
    int number = word_number(vocabulary, parsed(value));

    if (number >= 0)
        return (uint32_t)number;
    return json_is_string(value) ? (uint32_t)strtoul(json_string_value(value), NULL, 10)
                                 : (uint32_t)json_integer_value(value);
}

static const json_t *get_path(const json_t *object, const char *path)
{
    for (const char *dot; object && (dot = strchr(path, '.')); path = dot + 1)
        object = json_object_getn(object, path, (size_t)(dot - path));
    return get(object, path);
}

static uint64_t number_value(const json_t *value, struct member member)
{
    uint64_t bits = 0;

    if (member.kind == MEMBER_BOOL)
        return json_is_true(value);
    if (member.kind == MEMBER_WORD)
        return word_value(value, member.vocabulary);
    if (member.kind != MEMBER_BITS || !json_is_array(value))
        return (uint64_t)json_integer_value(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *bit = json_array_get(value, i);

        if (is_numeric(bit) || word_number(member.vocabulary, parsed(bit)) >= 0)
            bits |= 1ULL << word_value(bit, member.vocabulary) % 64;
    }
    return bits;
}

/* Reads the members that have an OCSF path in the schema. One that is absent keeps its value. */
static void read_plain(struct ocsf_decoder *decoder, const json_t *root, void *object,
                       const struct member *members, size_t count)
{
    for (size_t id = 1; id < count; id++) {
        struct member member = members[id];
        const json_t *value = member.ocsf && *member.ocsf ? get_path(root, member.ocsf) : NULL;

        if (!value)
            continue;
        if (member.kind == MEMBER_TEXT)
            *(struct text *)member_in(object, member) = recover(decoder, parsed(value));
        else if (member.kind == MEMBER_ADDRESS)
            address_parse(json_string_value(value) ?: "", member_in(object, member));
        else
            member_set_number(object, member, number_value(value, member));
    }
}

static struct text read_args(struct ocsf_decoder *decoder, const json_t *line, const json_t *sizes)
{
    struct buf args = {0};
    size_t at = 0;

    if (!json_is_string(line))
        return (struct text){0};
    json_recover(&args, parsed(line));
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        uint64_t size = (uint64_t)json_integer_value(json_array_get(sizes, i));

        if (size >= args.size - at || args.data[at + size] != ' ')
            break;
        args.data[at + size] = '\0';
        at += size + 1;
    }
    for (; !sizes && at < args.size; at++) {
        if (args.data[at] == ' ')
            args.data[at] = '\0';
    }
    buf_putc(&args, '\0');
    return keep(decoder, &args);
}

static const struct event_process *read_process(struct ocsf_decoder *decoder, const json_t *object,
                                                struct event_process *out)
{
    const json_t *more = get(object, "xattributes");
    const char *start = strrchr(get_string(object, "uid"), ':');

    if (!get(object, "pid"))
        return NULL;
    *out = (struct event_process){
        .start = start ? strtoull(start + 1, NULL, 10) : 0,
        .exec_id = strtoull(get_string(more, "image"), NULL, 10),
        .pid = (uint32_t)get_number(object, "pid"),
        .uid = (uint32_t)strtoul(get_string(get(object, "user"), "uid"), NULL, 10),
        .euid = (uint32_t)get_number(object, "euid"),
        .login_uid = get(object, "auid") ? (uint32_t)get_number(object, "auid") : UINT32_MAX,
        .name = get_text(decoder, object, "name"),
        .path = get_text(decoder, object, "path"),
        .args = read_args(decoder, get(object, "cmd_line"), get(more, "arg_sizes")),
    };
    read_plain(decoder, object, out, MEMBERS(process));
    for (size_t bit = 0; bit < ARRAY_SIZE(ocsf_process_flags); bit++)
        out->flags |= (uint32_t)json_is_true(get(more, ocsf_process_flags[bit])) << bit;
    return out;
}

static void read_processes(struct ocsf_decoder *decoder, const json_t *subject, const json_t *own)
{
    struct event *event = &decoder->event;
    bool acted_on = event_subject(event) == EVENT_EXEC || event_subject(event) == EVENT_EXIT;
    const json_t *process = get(acted_on ? subject : get(subject, "actor"), "process");
    const json_t *ancestry = get(own, "ancestry");

    event->process = read_process(decoder, process, &decoder->process);
    event->parent =
        read_process(decoder, event->process ? get(process, "parent_process") : get(own, "parent"),
                     &decoder->parent);
    for (size_t i = 0; i < json_array_size(ancestry); i++) {
        struct event_process ancestor;

        if (read_process(decoder, json_array_get(ancestry, i), &ancestor))
            *ARRAY_PUSH(decoder->ancestry, event->ancestry_count) = ancestor;
    }
    event->ancestry = decoder->ancestry;
}

static void read_endpoint(struct ocsf_decoder *decoder, const json_t *subject, const char *key)
{
    struct event *event = &decoder->event;
    const json_t *endpoint = get(subject, key);

    if (!address_parse(get_string(endpoint, "ip"), &event->address))
        event->address = (union pk_address){0};
    event->port = (uint16_t)get_number(endpoint, "port");
    event->protocol = (uint8_t)get_number(get(subject, "connection_info"), "protocol_num");
    event->target = get_text(decoder, endpoint, "hostname");
}

static void read_subject(struct ocsf_decoder *decoder, const json_t *subject)
{
    struct event *event = &decoder->event;
    enum event_type type = event_subject(event);

    switch (ocsf_class(type)) {
    case CLASS_PROCESS:
        if (type == EVENT_EXIT)
            event->status = (uint32_t)(get_number(subject, "exit_code") & 0xff) << 8;
        break;
    case CLASS_FILE:
        event->target = get_text(decoder, get(subject, "file"), "path");
        event->second = get_text(decoder, get(subject, "file_result"), "path");
        break;
    case CLASS_NETWORK:
        if (type == EVENT_UNIX)
            event->target = get_text(decoder, get(subject, "dst_endpoint"), "name");
        else
            read_endpoint(decoder, subject, type == EVENT_LISTEN ? "src_endpoint" : "dst_endpoint");
        break;
    case CLASS_DNS:
        read_endpoint(decoder, subject, "dst_endpoint");
        event->target = get_text(decoder, get(subject, "query"), "hostname");
        event->query_type =
            (uint16_t)word_value(get(get(subject, "query"), "type"), WORDS_QUERY_TYPE);
        break;
    case CLASS_API:
        event->target = get_text(decoder, get(subject, "api"), "operation");
        break;
    default:
        break;
    }
}

static void add_field(struct ocsf_decoder *decoder, struct text name, const json_t *value)
{
    struct event_field field = {.kind = FIELD_TEXT, .text = recover(decoder, parsed(value))};
    struct buf list = {0}, copy = {0};

    if (json_is_integer(value)) {
        field = (struct event_field){.kind = FIELD_NUMBER,
                                     .number = (uint64_t)json_integer_value(value)};
    } else if (json_is_boolean(value)) {
        field = (struct event_field){.kind = FIELD_BOOL, .number = json_is_true(value)};
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            list_add(&list, recover(decoder, parsed(json_array_get(value, i))));
        field = (struct event_field){.kind = FIELD_LIST, .text = keep(decoder, &list)};
    } else if (!json_is_string(value)) {
        return;
    }
    buf_append(&copy, name.data, name.size);
    field.name = keep(decoder, &copy);
    *ARRAY_PUSH(decoder->fields, decoder->event.field_count) = field;
    decoder->event.fields = decoder->fields;
}

static int read_fields(struct ocsf_decoder *decoder, json_t *object, struct buf *name)
{
    static const char *const reserved[] = {"rule", "picket", "agent.name", "agent.role"};
    size_t prefix = name->size;
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value)
    {
        bool skip = false;

        name->size = prefix;
        json_recover(name, text_of(key));
        if (name->size > FIELD_NAME_MAX || decoder->event.field_count == FIELDS_MAX)
            return -EBADMSG;
        for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
            skip |= strcmp(buf_string(name), reserved[i]) == 0;
        if (skip)
            continue;
        add_field(decoder, (struct text){name->data, name->size}, value);
        buf_putc(name, '.');
        if (read_fields(decoder, value, name) < 0)
            return -EBADMSG;
    }
    return 0;
}

static void read_verdict(struct ocsf_decoder *decoder, const json_t *root)
{
    struct event *event = &decoder->event;
    const json_t *attacks = get(root, "attacks");
    struct buf ids = {0};

    for (size_t outcome = 0; outcome < ARRAY_SIZE(ocsf_outcomes); outcome++) {
        if (ocsf_outcomes[outcome].disposition == get_number(root, "disposition_id"))
            event->outcome = (uint8_t)outcome;
    }
    for (size_t i = 0; i < json_array_size(attacks); i++) {
        const json_t *attack = json_array_get(attacks, i);
        const json_t *sub = get(attack, "sub_technique");

        list_add(&ids, get_text(decoder, sub ? sub : get(attack, "technique"), "uid"));
    }
    event->attacks = keep(decoder, &ids);
    event->severity = (uint8_t)get_number(root, "severity_id");
}

static void read_workload(struct ocsf_decoder *decoder, const json_t *root)
{
    struct workload *workload = &decoder->session.workload;
    const json_t *container = get_path(root, "device.container");

    read_plain(decoder, root, workload, MEMBERS(workload));
    workload->runtime = get_text(decoder, container, "runtime");
    workload->image_id = get_text(decoder, get(container, "image"), "uid");
    /* OCSF requires an image's uid, so the encoder writes its name for an unknown one. */
    if (text_equal(workload->image_id, workload->image))
        workload->image_id = (struct text){0};
}

static bool read_session(struct ocsf_decoder *decoder, const json_t *root, const json_t *own)
{
    struct event_session *session = &decoder->session;

    session->uid = (uint32_t)get_number(own, "owner");
    session->hostname = get_text(decoder, get(root, "device"), "hostname");
    read_plain(decoder, root, session, MEMBERS(session));
    read_workload(decoder, root);
    for (size_t i = 0; i < ARRAY_SIZE(session->ancestors); i++) {
        const char *id = json_string_value(json_array_get(get(own, "parent_sessions"), i));

        if (!id || !session_id_parse(id, &session->ancestors[i]))
            break;
    }
    decoder->event.session = session;
    return session_id_parse(get_string(get(root, "metadata"), "correlation_uid"), &session->id);
}

static int read_event(struct ocsf_decoder *decoder, const json_t *root, struct error *error)
{
    const json_t *metadata = get(root, "metadata"), *own = get(get(root, "unmapped"), "picket");
    const json_t *evidence = json_array_get(get(root, "evidences"), 0);
    int type = word_number(WORDS_TYPE, parsed(get(metadata, "event_code")));
    struct event *event = &decoder->event;
    AUTO_BUF struct buf name = {0};

    if (!metadata && get(root, "ecs"))
        return error_set(error, EBADMSG,
                         "it is in ECS, which picket writes but does not read: use the journal, a "
                         "bundle from `picket export`, or a sink in OCSF");
    if (!read_session(decoder, root, own) || !json_is_integer(get(metadata, "sequence")) ||
        type < 0)
        return error_set(error, EBADMSG,
                         "not one of picket's OCSF events: its metadata lacks a session, a "
                         "sequence number or a known event_code");
    event->type = (enum event_type)type;
    event->sequence = get_number(metadata, "sequence");
    if (!time_parse(get_string(root, "time_dt"), 0, &event->time))
        event->time = get_number(root, "time") * NS_PER_MS;
    event->count = get_number(root, "count");
    event->update = type == EVENT_FINDING && get_number(root, "activity_id") == 2;
    event->related_type = word_value(get(own, "related_type"), WORDS_TYPE);
    if (event->related_type >= EVENT_TYPE_COUNT)
        return error_set(error, EBADMSG, "its related_type is unknown");
    read_verdict(decoder, root);
    read_processes(decoder, type == EVENT_FINDING ? evidence : root, own);
    read_subject(decoder, type == EVENT_FINDING ? evidence : root);
    read_plain(decoder, root, event, MEMBERS(event));
    event->op = word_value(get(own, "op"), ocsf_op_words(event));
    if (read_fields(decoder, get(root, "unmapped"), &name) < 0)
        return error_set(error, EBADMSG,
                         "`unmapped` has more than %d members, or a name past %d bytes", FIELDS_MAX,
                         FIELD_NAME_MAX);
    return 0;
}

int ocsf_decode(struct ocsf_decoder *decoder, struct text line, struct error *error)
{
    json_error_t fault;

    ocsf_decoder_free(decoder);
    decoder->root = json_loadb(line.data ? line.data : "", line.size, JSON_ALLOW_NUL, &fault);
    if (!decoder->root)
        return error_set(error, EBADMSG, "not JSON at column %d: %s", fault.column, fault.text);
    return read_event(decoder, decoder->root, error);
}

void ocsf_decoder_free(struct ocsf_decoder *decoder)
{
    for (size_t i = 0; i < decoder->owned_count; i++)
        free(decoder->owned[i]);
    free(decoder->owned);
    free(decoder->ancestry);
    free(decoder->fields);
    json_decref(decoder->root);
    *decoder = (struct ocsf_decoder){0};
}
