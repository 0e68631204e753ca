#include "ingest/records.h"

#include <netinet/in.h>

#include "base/mem.h"
#include "detect/catalog.h"
#include "detect/lists.h"
#include "event/names.h"

#define DNS_LABEL_MAX 63

static const enum event_type event_types[] = {
    [PK_EXEC] = EVENT_EXEC,       [PK_EXIT] = EVENT_EXIT,           [PK_FILE] = EVENT_FILE,
    [PK_CONNECT] = EVENT_CONNECT, [PK_LISTEN] = EVENT_LISTEN,       [PK_UNIX] = EVENT_UNIX,
    [PK_DNS] = EVENT_DNS,         [PK_OPERATION] = EVENT_OPERATION, [PK_TASK_LIMIT] = EVENT_STATUS,
    [PK_PROXY] = EVENT_PROXY,     [PK_ATTEMPT] = EVENT_ATTEMPT,
};

bool record_valid(const struct pk_record *record)
{
    size_t size = sizeof(*record);

    if (record->type >= ARRAY_SIZE(event_types) || !event_types[record->type] ||
        record->outcome > PK_DENIED || record->layer >= PK_LAYERS_MAX)
        return false;
    for (size_t i = 0; i < PK_TEXTS; i++) {
        if (record->text_size[i] > MAX_OF(PK_ARGS_MAX, PK_PATH_MAX))
            return false;
        size += record->text_size[i];
    }
    /* The kernel may round a record up to a whole word. */
    return record->size >= size && record->size - size < sizeof(uint64_t);
}

/* If a path's start was cut off, it gets no leading '/', so that it does not look absolute. */
static void unreverse(struct text raw, bool cut, struct buf *out)
{
    size_t end = raw.size - (raw.size && raw.data[raw.size - 1] == '/');
    char *to = buf_reserve(out, raw.size + 1);

    if (!cut)
        *to++ = '/';
    while (end) {
        const char *slash = memrchr(raw.data, '/', end);
        size_t start = slash ? (size_t)(slash - raw.data) + 1 : 0;

        to = mempcpy(to, raw.data + start, end - start);
        if (start)
            *to++ = '/';
        end = start - (start > 0);
    }
    out->size = (size_t)(to - out->data);
}

/* A label that runs past the end, as in a malformed query, is shown as far as it goes. */
static void dot_name(struct text wire, struct buf *out)
{
    const unsigned char *bytes = (const unsigned char *)wire.data;

    for (size_t at = 0; at < wire.size && bytes[at] && bytes[at] <= DNS_LABEL_MAX;) {
        size_t end = MIN_OF(at + 1 + bytes[at], wire.size);

        if (at)
            buf_putc(out, '.');
        for (at++; at < end; at++) {
            if (bytes[at] <= ' ' || bytes[at] > '~' || bytes[at] == '.' || bytes[at] == '\\')
                buf_printf(out, "\\%03u", bytes[at]);
            else
                buf_putc(out, (char)bytes[at]);
        }
    }
    if (wire.size && !bytes[0])
        buf_putc(out, '.');
}

struct text record_text(const struct pk_record *record, unsigned index, struct record_event *out)
{
    struct buf *scratch = &out->texts[index];
    struct text raw = {(const char *)(record + 1), record->text_size[index]};

    for (unsigned i = 0; i < index; i++)
        raw.data += record->text_size[i];
    scratch->size = 0;
    if (record->text_flags[index] & PK_TEXT_REVERSED)
        unreverse(raw, record->text_flags[index] & PK_TEXT_CUT, scratch);
    else if (record->type == PK_DNS)
        dot_name(raw, scratch);
    else
        return raw;
    return buf_text(scratch);
}

static void set_task_limit(struct event *event)
{
    const struct rule_info *info = &catalog(CATALOG_TASKS)->info;

    event->outcome = MAX_OF(event->outcome, PK_ALERTED);
    event->rule = info->id;
    event->attacks = info->attacks;
    event->severity = info->severity;
    event->message = info->title;
}

static void set_detail(const struct pk_record *record, struct event *event)
{
    switch (record->type) {
    case PK_EXIT:
        event->status = record->detail.exit.status;
        break;
    case PK_FILE:
        event->op = record->detail.file.op;
        event->access = record->detail.file.access;
        event->mode = record->detail.file.mode;
        break;
    case PK_CONNECT:
    case PK_LISTEN:
    case PK_DNS:
        event->address = record->detail.net.address;
        event->port = record->detail.net.port;
        event->protocol = record->detail.net.protocol;
        event->query_type = record->detail.net.query_type;
        break;
    case PK_OPERATION:
        event->op = record->detail.operation.op;
        event->target_pid = record->detail.operation.pid;
        event->status = record->detail.operation.argument;
        break;
    case PK_TASK_LIMIT:
        set_task_limit(event);
        break;
    default:
        break;
    }
}

static struct text proxy_endpoint(const struct pk_proxy_detail *detail, struct buf *out)
{
    char address[ADDRESS_TEXT_SIZE];

    address_format(&detail->via, address);
    out->size = 0;
    buf_printf(out, strchr(address, ':') ? "[%s]:%u" : "%s:%u", address, detail->via_port);
    return buf_text(out);
}

static void describe_proxy(const struct pk_proxy_detail *detail, struct record_event *out)
{
    static const char *const protocols[] = {[PK_PROXY_HTTP_CONNECT] = "http-connect",
                                            [PK_PROXY_HTTP] = "http",
                                            [PK_PROXY_SOCKS5] = "socks5",
                                            [PK_PROXY_SOCKS4] = "socks4"};
    struct event *event = &out->event;
    AUTO_FREE char *name =
        xmemdup(event->target.size ? event->target.data : "", event->target.size);

    if (address_parse(name, &event->address))
        event->target = (struct text){0};
    else
        event->address = detail->address;
    event->port = detail->port;
    event->protocol = IPPROTO_TCP;
    record_event_add(out, field_text(FIELD_CLAIM_PROTOCOL,
                                     text_of(protocols[detail->protocol % ARRAY_SIZE(protocols)])));
    record_event_add(out, field_text(FIELD_CLAIM_PROXY, detail->via_port
                                                            ? proxy_endpoint(detail, &out->texts[1])
                                                            : event->second));
    event->second = (struct text){0};
    event->second_cut = false;
}

/* The target is only what the process said it wanted, so the severity is at most low. */
static void describe_attempt(const struct pk_record *record, struct record_event *out)
{
    out->event.access = record->detail.attempt.access;
    out->event.severity = MIN_OF(out->event.severity, RULE_LOW);
    record_event_add(out, field_text(FIELD_ATTEMPT_ERROR,
                                     text_of(strerrorname_np(record->detail.attempt.error))));
}

void record_describe(const struct pk_record *record, struct record_event *out)
{
    struct event *event = &out->event;

    event->type = event_types[record->type];
    event->sequence = record->sequence;
    event->outcome = record->outcome;
    event->role = record->role;
    event->flags = record->flags;
    event->fields = out->fields;
    if (record->type != PK_EXEC && record->type != PK_EXIT) {
        event->target = record_text(record, 0, out);
        event->target_cut = record->text_flags[0] & PK_TEXT_CUT;
        if (record->text_size[1]) {
            event->second = record_text(record, 1, out);
            event->second_cut = record->text_flags[1] & PK_TEXT_CUT;
        }
    }
    set_detail(record, event);
    if (record->type == PK_DNS && event->second.size) {
        record_event_add(out,
                         field_number(FIELD_TUNNEL_QUERIES, record->detail.net.leaked_queries));
        record_event_add(out, field_number(FIELD_TUNNEL_BYTES, record->detail.net.leaked_bytes));
    }
    if (record->flags & PK_FLAG_CLAIMED && record->type == PK_PROXY)
        describe_proxy(&record->detail.proxy, out);
    else if (record->flags & PK_FLAG_CLAIMED)
        describe_attempt(record, out);
    if (record->flags & PK_FLAG_GRANTED) {
        grant_id_format(session_outermost(event->session), record->grant, out->grant);
        record_event_add(out, field_text(FIELD_GRANT_ID, text_of(out->grant)));
    }
}

void record_event_free(struct record_event *out)
{
    for (size_t i = 0; i < PK_TEXTS; i++)
        buf_free(&out->texts[i]);
}
