/* Events that rest on a process's own word: what it asked of a proxy, or tried to open. */
#include <netinet/in.h>

#include "event/names.h"
#include "ingest/state.h"

#define SEVERITY_LOW 2

static struct text proxy_place(const struct pk_proxy_detail *detail, struct buf *out)
{
    char address[ADDRESS_TEXT_SIZE];

    address_format(&detail->via, address);
    out->size = 0;
    buf_printf(out, strchr(address, ':') ? "[%s]:%u" : "%s:%u", address, detail->via_port);
    return buf_text(out);
}

static size_t describe_proxy(struct detect *detect, const struct pk_proxy_detail *detail,
                             struct event *event, struct event_field *fields)
{
    static const char *const protocols[] = {[PK_PROXY_HTTP_CONNECT] = "http-connect",
                                            [PK_PROXY_HTTP] = "http",
                                            [PK_PROXY_SOCKS5] = "socks5",
                                            [PK_PROXY_SOCKS4] = "socks4"};
    AUTO_FREE char *name =
        xmemdup(event->target.size ? event->target.data : "", event->target.size);

    if (address_parse(name, &event->address))
        event->target = (struct text){0};
    else
        event->address = detail->address;
    event->port = detail->port;
    event->protocol = IPPROTO_TCP;
    fields[0] =
        field_text("claim.protocol", text_of(protocols[detail->protocol % ARRAY_SIZE(protocols)]));
    fields[1] = field_text(
        "claim.proxy", detail->via_port ? proxy_place(detail, &detect->scratch[1]) : event->second);
    event->second = (struct text){0};
    event->second_cut = false;
    return 2;
}

size_t claims_describe(struct detect *detect, const struct pk_record *record, struct event *event,
                       struct event_field fields[CLAIM_FIELDS_MAX])
{
    if (record->type == PK_PROXY)
        return describe_proxy(detect, &record->detail.proxy, event, fields);
    event->access = record->detail.attempt.access;
    event->severity = MIN_OF(event->severity, SEVERITY_LOW);
    fields[0] = field_text("attempt.error", text_of(strerrorname_np(record->detail.attempt.error)));
    return 1;
}
