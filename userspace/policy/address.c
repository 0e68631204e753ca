#include "policy/address.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/mem.h"
#include "logic/egress.h"

#define MAPPED_BITS 96
#define PORT_SPAN_MAX 4096
#define LABEL_BYTES_MAX 63

struct port_span {
    unsigned first; /* 0 for every port */
    unsigned last;
};

static const struct range all_ipv4 = {.address.bytes = {[10] = 0xff, 0xff}, .bits = MAPPED_BITS};

static const struct range loopback[] = {
    {.address.bytes = {[10] = 0xff, 0xff, 127}, .bits = MAPPED_BITS + 8},
    {.address.bytes = {[15] = 1}, .bits = 128},
};

static bool parse_number(const char *text, unsigned least, unsigned most, unsigned *out)
{
    size_t digits = strspn(text, "0123456789");

    if (!digits || digits > 5 || text[digits])
        return false;
    *out = (unsigned)strtoul(text, NULL, 10);
    return *out >= least && *out <= most;
}

/* Null text means every port. */
static int parse_ports(char *text, struct port_span *out, struct error *error)
{
    const char *first = strsep(&text, "-");

    *out = (struct port_span){0};
    if (!first || (!text && strcmp(first, "*") == 0))
        return 0;
    if (!parse_number(first, 1, UINT16_MAX, &out->first) ||
        !parse_number(text ? text : first, out->first, UINT16_MAX, &out->last))
        return error_set(error, EINVAL, "a port is a number from 1 to 65535, or FIRST-LAST");
    if (out->first == 1 && out->last == UINT16_MAX)
        *out = (struct port_span){0};
    if (out->last - out->first >= PORT_SPAN_MAX)
        return error_set(error, EINVAL,
                         "a range holds at most %d ports; leave the port out to name them all",
                         PORT_SPAN_MAX);
    return 0;
}

/* Splits `text` in place into the host, which stays at its start, and the port. */
static int split_port(char *text, char **port, struct error *error)
{
    char *close = strchr(text, ']');
    char *colon = strchr(close ? close : text, ':');

    *port = NULL;
    if (colon && !strchr(colon + 1, ':')) {
        *colon = '\0';
        *port = colon + 1;
    }
    if ((*text == '[') != (close != NULL) || (close && close[1] && close[1] != '/'))
        return error_set(error, EINVAL, "write an IPv6 address with a port as [fd00::1]:443");
    if (close) {
        memmove(close, close + 1, strlen(close));
        memmove(text, text + 1, strlen(text));
    }
    return 0;
}

static union pk_address leading_bits(union pk_address address, unsigned bits)
{
    for (unsigned i = 0; i < sizeof(address.bytes); i++) {
        unsigned kept = bits > 8 * i ? MIN_OF(bits - 8 * i, 8) : 0;

        address.bytes[i] &= (uint8_t)(0xff00 >> kept);
    }
    return address;
}

static bool range_holds(const struct range *outer, const struct range *inner)
{
    union pk_address start = leading_bits(inner->address, outer->bits);

    return outer->bits <= inner->bits && (!outer->port || outer->port == inner->port) &&
           memcmp(start.bytes, outer->address.bytes, sizeof(start.bytes)) == 0;
}

bool address_is_loopback(const union pk_address *address)
{
    return pk_is_loopback(address);
}

union pk_address address_reached(const union pk_address *address)
{
    union pk_address reached = *address;

    if (memcmp(address->bytes, all_ipv4.address.bytes, sizeof(address->bytes)) == 0)
        reached = loopback[0].address;
    else if (address->halves[0] || address->halves[1])
        return reached;
    reached.bytes[15] = 1;
    return reached;
}

void range_format(const struct range *range, struct buf *out)
{
    bool ipv4 = range_holds(&all_ipv4, range);
    bool bracket = !ipv4 && range->port && range->bits;
    char text[INET6_ADDRSTRLEN];

    inet_ntop(ipv4 ? AF_INET : AF_INET6, &range->address.bytes[ipv4 ? 12 : 0], text, sizeof(text));
    buf_printf(out, "%s%s", bracket ? "[" : "", range->bits ? text : "*");
    if (range->bits && range->bits < 128)
        buf_printf(out, "/%d", range->bits - (ipv4 ? MAPPED_BITS : 0));
    if (range->port)
        buf_printf(out, "%s:%u", bracket ? "]" : "", range->port);
}

static int explain_bad_host(const char *host, struct error *error)
{
    if (strchr(host, '%'))
        return error_set(error, EINVAL, "leave out the zone after %%; a rule covers every device");
    if (strchr(host, ':'))
        return error_set(error, EINVAL,
                         "it is not an IPv6 address; one with a port is written as "
                         "[fd00::1]:443");
    if (looks_like_address(host))
        return error_set(error, EINVAL,
                         "write four numbers from 0 to 255 with no leading zero, "
                         "and a range as 10.0.0.0/8");
    return error_set(error, EINVAL, "a host name belongs in dns.deny or egress.allow");
}

static int parse_host(char *text, struct range *out, struct error *error)
{
    AUTO_BUF struct buf meant = {0};
    const char *host = strsep(&text, "/");
    unsigned width = 32, bits;
    union pk_address given;

    *out = all_ipv4;
    if (!text && strcmp(host, "*") == 0) {
        *out = (struct range){0};
        return 0;
    }
    if (inet_pton(AF_INET6, host, out->address.bytes) == 1)
        width = 128;
    else if (inet_pton(AF_INET, host, &out->address.bytes[12]) != 1)
        return explain_bad_host(host, error);
    out->ipv6 = width == 128;
    bits = width;
    if (text && !parse_number(text, 0, width, &bits))
        return error_set(error, EINVAL, "the length after / is a number from 0 to %u%s", width,
                         width == 128 ? "; with a port, write [fd00::/8]:443" : "");
    out->bits = (uint8_t)(128 - width + bits);
    given = out->address;
    out->address = leading_bits(given, out->bits);
    if (memcmp(given.bytes, out->address.bytes, sizeof(given.bytes)) == 0)
        return 0;
    range_format(out, &meant);
    return error_set(error, EINVAL, "it has bits set past its length; did you mean %s?",
                     buf_string(&meant));
}

static int add_ranges(const struct policy_reader *reader, const struct doc_node *node,
                      struct range range, struct port_span ports, struct ranges *out)
{
    range.place = node->place;
    for (unsigned port = ports.first; port <= ports.last; port++) {
        int r = pattern_charge(reader, node);

        if (r < 0)
            return r;
        range.port = (uint16_t)port;
        *ARRAY_PUSH(out->items, out->count) = range;
    }
    return 0;
}

static int refuse_url(const char *text, struct error *error)
{
    if (strstr(text, "://"))
        return error_set(error, EINVAL, "write the host alone, not a URL");
    return 0;
}

int ranges_read(const struct policy_reader *reader, const struct doc_node *node, struct ranges *out)
{
    AUTO_FREE char *host = NULL;
    const char *text = "";
    struct port_span ports;
    struct range range = {0};
    struct error cause;
    char *port;
    int r = doc_string(node, "an address", &text, reader->error);

    if (r < 0)
        return r;
    host = xstrdup(text);
    if (refuse_url(text, &cause) < 0 || split_port(host, &port, &cause) < 0 ||
        parse_ports(port, &ports, &cause) < 0 ||
        (strcasecmp(host, "localhost") != 0 && parse_host(host, &range, &cause) < 0))
        return doc_error(reader->error, node, "bad address '%.100s': %s", text, cause.message);
    if (strcasecmp(host, "localhost") != 0) {
        if (range.bits == 128 &&
            address_reached(&range.address).bytes[15] != range.address.bytes[15])
            return doc_error(reader->error, node,
                             "bad address '%.100s': no packet goes there; write \"*\" for every "
                             "address, or localhost",
                             text);
        return add_ranges(reader, node, range, ports, out);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(loopback); i++)
        r = add_ranges(reader, node, loopback[i], ports, out);
    return r;
}

int ports_read(const struct policy_reader *reader, const struct doc_node *node, struct ranges *out)
{
    AUTO_FREE char *copy = NULL;
    const char *text = "";
    struct port_span ports;
    struct error cause;
    int r = doc_string(node, "a port", &text, reader->error);

    if (r < 0)
        return r;
    copy = xstrdup(text);
    if (parse_ports(copy, &ports, &cause) < 0)
        return doc_error(reader->error, node, "bad port '%.100s': %s", text, cause.message);
    return add_ranges(reader, node, (struct range){0}, ports, out);
}

int ranges_check_families(const struct ranges *ranges, size_t first, struct error *error)
{
    CLEANUP(table_free) struct table ipv4_ports = {0};

    for (size_t i = 0; i < ranges->count; i++) {
        const struct range *range = &ranges->items[i];

        if (range->bits == MAPPED_BITS && range_holds(&all_ipv4, range))
            table_put(&ipv4_ports, range->port, (void *)range);
    }
    for (size_t i = first; i < ranges->count; i++) {
        const struct range *range = &ranges->items[i];
        struct range ipv4 = all_ipv4;

        ipv4.port = range->port;
        if (range->ipv6 && range->bits < MAPPED_BITS && range_holds(range, &ipv4) &&
            !table_get(&ipv4_ports, 0) && !table_get(&ipv4_ports, range->port))
            return place_error(error, range->place,
                               "this IPv6 range also holds every IPv4 address, as ::ffff:0:0/96; "
                               "write \"*\" for both, or 2000::/3 for public IPv6 alone");
    }
    return 0;
}

int endpoint_parse(const char *text, struct range *out, struct error *error)
{
    AUTO_FREE char *host = xstrdup(text);
    struct port_span ports;
    char *port;
    int r;

    if ((r = refuse_url(text, error)) < 0 || (r = split_port(host, &port, error)) < 0 ||
        (r = parse_ports(port, &ports, error)) < 0 || (r = parse_host(host, out, error)) < 0)
        return r;
    if (out->bits != 128 || ports.first != ports.last)
        return error_set(error, EINVAL, "give one address and one port, as in 10.0.0.1:443");
    out->port = (uint16_t)ports.first;
    return 0;
}

bool looks_like_address(const char *text)
{
    const char *colon = strchr(text, ':');
    size_t host = strcspn(text, ":/");

    return *text == '[' || (colon && strchr(colon + 1, ':') && !strstr(text, "://")) ||
           strspn(text, "0123456789.*-") >= host;
}

static int check_name(const char *name, struct error *error)
{
    if (*name == '.')
        return error_set(error, EINVAL, "write \"*%.100s\" for the names below a domain", name);
    if (strlen(name) > POLICY_HOST_NAME_MAX)
        return error_set(error, EINVAL, "a name has at most %d bytes", POLICY_HOST_NAME_MAX);
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at >= 0x80)
            return error_set(error, EINVAL, "write an international name in its xn-- form");
        if (*at == '*')
            return error_set(error, EINVAL,
                             "a wildcard is the whole first label, as in "
                             "*.example.com, and covers any depth");
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return error_set(error, EINVAL, "a name holds only letters, digits, '-', '_' and dots");
    }
    for (const char *at = name;; at++) {
        size_t label = strcspn(at, ".");

        if (label == 0 || label > LABEL_BYTES_MAX)
            return error_set(error, EINVAL, "each label has 1 to %d bytes", LABEL_BYTES_MAX);
        if (!*(at += label))
            return 0;
    }
}

static int parse_name(char *text, bool takes_port, struct host_name *out, struct port_span *ports,
                      struct error *error)
{
    char *port = text;
    size_t size;
    int r = refuse_url(text, error);

    if (r < 0)
        return r;
    if (strcmp(text, "*") == 0)
        return error_set(error, EINVAL, "use the 'default' key for every name");
    if (looks_like_address(text))
        return error_set(error, EINVAL, "an address belongs in a 'connect' rule or egress.allow");
    strsep(&port, ":");
    if (port && !takes_port)
        return error_set(error, EINVAL, "a look-up has no port; ports belong in egress.allow");
    if ((r = parse_ports(port, ports, error)) < 0)
        return r;
    out->wildcard = starts_with(text, "*.");
    out->name = text + (out->wildcard ? 2 : 0);
    size = strlen(out->name);
    if (size > 1 && out->name[size - 1] == '.')
        out->name[size - 1] = '\0';
    for (char *at = out->name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return check_name(out->name, error);
}

int host_name_parse(const char *text, struct host_name *out, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct host_name name = {0};
    struct port_span ports = {0};
    int r = parse_name(copy, true, &name, &ports, error);

    if (r < 0)
        return r;
    if (ports.first != ports.last)
        return error_set(error, EINVAL, "give one port, or none for all");
    *out = (struct host_name){
        .name = xstrdup(name.name), .wildcard = name.wildcard, .port = (uint16_t)ports.first};
    return 0;
}

int host_name_read(const struct policy_reader *reader, const struct doc_node *node, bool takes_port,
                   struct host_names *out)
{
    AUTO_FREE char *copy = NULL;
    struct host_name name = {0};
    struct port_span ports = {0};
    const char *text = "";
    struct error cause;
    int r = doc_string(node, "a name", &text, reader->error);

    if (r < 0)
        return r;
    copy = xstrdup(text);
    if (parse_name(copy, takes_port, &name, &ports, &cause) < 0)
        return doc_error(reader->error, node, "bad name '%.100s': %s", text, cause.message);
    for (unsigned port = ports.first; port <= ports.last; port++) {
        if ((r = pattern_charge(reader, node)) < 0)
            return r;
        *ARRAY_PUSH(out->items, out->count) =
            (struct host_name){xstrdup(name.name), name.wildcard, (uint16_t)port, node->place};
    }
    return 0;
}
