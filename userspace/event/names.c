#include "event/names.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>

#include "abi/policy.h"
#include "base/clock.h"
#include "base/digits.h"
#include "base/json.h"
#include "base/mem.h"

static const char *const types[] = {
#define X(number, name, word, ...) [number] = (word),
    EVENT_TYPES(X)
#undef X
};
static const char *const severities[] = {NULL,   "informational", "low",  "medium",
                                         "high", "critical",      "fatal"};
static const char *const outcomes[] = {
    [PK_RECORDED] = "recorded",     [PK_EXCEPTED] = "excepted", [PK_ALERTED] = "alerted",
    [PK_WOULD_DENY] = "would-deny", [PK_DENIED] = "denied",
};
static const char *const roles[] = {[PK_ROLE_AGENT] = "agent", [PK_ROLE_TOOL] = "tool"};
static const char *const file_ops[] = {
    [PK_FILE_OPEN] = "open",
    [PK_FILE_CREATE] = "create",
    [PK_FILE_TRUNCATE] = "truncate",
    [PK_FILE_DELETE] = "delete",
    [PK_FILE_RENAME] = "rename",
    [PK_FILE_LINK] = "link",
    [PK_FILE_ATTRIBUTES] = "set-attributes",
    [PK_FILE_MOUNT] = "mount",
    [PK_FILE_UNMOUNT] = "unmount",
};
static const char *const operations[PK_OP_COUNT] = {
    [PK_OP_DNS_TUNNEL] = "dns-tunnel",
    [PK_OP_DNS_NAME] = "dns-name",
    [PK_OP_DNS_MALFORMED] = "dns-malformed",
    [PK_OP_EGRESS] = "egress",
    [PK_OP_AFTER_EXPOSURE] = "after-exposure",
    [PK_OP_RAW_NETWORK] = "raw-network",
    [PK_OP_PROCESS_MEMORY] = "process-memory",
    [PK_OP_PICKET_PROCESS] = "picket-process",
    [PK_OP_BPF] = "bpf",
    [PK_OP_KERNEL_CODE] = "kernel-code",
    [PK_OP_RAW_DISK] = "raw-disk",
    [PK_OP_CGROUP] = "cgroup",
    [PK_OP_NAMESPACE] = "namespace",
    [PK_OP_TERMINAL] = "terminal",
};
static const char *const accesses[] = {"read", "write", "delete", "exec", "connect", "perform"};
static const char *const flags[] = {"quiet",      "secret",      "bound",     "killed", "unheld",
                                    "unreadable", "context",     "destroy",   "memory", "claimed",
                                    "granted",    "root-grants", "no-grants", "outside"};
static const char *const protocols[] = {
    [1] = "icmp", [6] = "tcp", [17] = "udp", [58] = "ipv6-icmp", [132] = "sctp", [136] = "udplite",
};
static const char *const query_types[] = {
    [1] = "A",      [2] = "NS",     [5] = "CNAME",  [6] = "SOA",     [10] = "NULL", [12] = "PTR",
    [15] = "MX",    [16] = "TXT",   [25] = "KEY",   [28] = "AAAA",   [33] = "SRV",  [35] = "NAPTR",
    [43] = "DS",    [44] = "SSHFP", [46] = "RRSIG", [48] = "DNSKEY", [52] = "TLSA", [64] = "SVCB",
    [65] = "HTTPS", [252] = "AXFR", [255] = "ANY",  [257] = "CAA",
};
static const char *const call_phases[] = {NULL, "before", "after"};

static const struct {
    const char *const *words;
    size_t count;
} vocabularies[] = {
    [WORDS_TYPE] = {types, ARRAY_SIZE(types)},
    [WORDS_SEVERITY] = {severities, ARRAY_SIZE(severities)},
    [WORDS_OUTCOME] = {outcomes, ARRAY_SIZE(outcomes)},
    [WORDS_ROLE] = {roles, ARRAY_SIZE(roles)},
    [WORDS_FILE_OP] = {file_ops, ARRAY_SIZE(file_ops)},
    [WORDS_OPERATION] = {operations, ARRAY_SIZE(operations)},
    [WORDS_ACCESS] = {accesses, ARRAY_SIZE(accesses)},
    [WORDS_FLAG] = {flags, ARRAY_SIZE(flags)},
    [WORDS_PROTOCOL] = {protocols, ARRAY_SIZE(protocols)},
    [WORDS_QUERY_TYPE] = {query_types, ARRAY_SIZE(query_types)},
    [WORDS_CALL_PHASE] = {call_phases, ARRAY_SIZE(call_phases)},
};

const char *word_for(enum vocabulary vocabulary, uint32_t number)
{
    return number < vocabularies[vocabulary].count ? vocabularies[vocabulary].words[number] : NULL;
}

int word_number(enum vocabulary vocabulary, struct text word)
{
    if (vocabulary == WORDS_SEVERITY && text_equal(word, text_of("info")))
        return 1;
    for (uint32_t number = 0; number < vocabularies[vocabulary].count; number++) {
        const char *known = word_for(vocabulary, number);

        if (known && word.size && strlen(known) == word.size &&
            strncasecmp(known, word.data, word.size) == 0)
            return (int)number;
    }
    return -1;
}

void words_list(struct buf *out, enum vocabulary vocabulary)
{
    const char *separator = "";

    for (uint32_t number = 0; number < vocabularies[vocabulary].count; number++) {
        if (word_for(vocabulary, number)) {
            buf_printf(out, "%s%s", separator, word_for(vocabulary, number));
            separator = ", ";
        }
    }
}

static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};

/* Every event's JSON has the id twice, and snprintf() would take a tenth of the encoder's time. */
char *session_id_format(uint64_t id, char out[SESSION_ID_SIZE])
{
    size_t digits = 12;

    while (digits < 16 && id >> digits * 4)
        digits++;
    out[0] = 's';
    out[1] = '-';
    out[2 + digits] = '\0';
    for (; digits; digits--, id >>= 4)
        out[1 + digits] = "0123456789abcdef"[id & 15];
    return out;
}

bool session_id_parse(const char *text, uint64_t *id)
{
    const char *digits = strncasecmp(text, "s-", 2) == 0 ? text + 2 : text;
    size_t count = strspn(digits, "0123456789abcdefABCDEF");

    if (count == 0 || count > 16 || digits[count])
        return false;
    *id = strtoull(digits, NULL, 16);
    return *id != 0;
}

uint64_t session_id_random(void)
{
    uint64_t id = 0;

    while (!(id &= SESSION_ID_MASK))
        arc4random_buf(&id, sizeof(id));
    return id;
}

/* inet_ntop() goes through sprintf(), which costs as much as the rest of a connect's event. */
static void format_ipv4(const uint8_t bytes[4], char *out)
{
    for (size_t i = 0; i < 4; i++) {
        if (bytes[i] >= 100)
            *out++ = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            *out++ = (char)('0' + bytes[i] / 10 % 10);
        *out++ = (char)('0' + bytes[i] % 10);
        *out++ = i < 3 ? '.' : '\0';
    }
}

char *address_format(const union pk_address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (memcmp(address->bytes, mapped_prefix, sizeof(mapped_prefix)) == 0)
        format_ipv4(address->bytes + sizeof(mapped_prefix), out);
    else
        inet_ntop(AF_INET6, address->bytes, out, ADDRESS_TEXT_SIZE);
    return out;
}

bool address_parse(const char *text, union pk_address *address)
{
    memcpy(address->bytes, mapped_prefix, sizeof(mapped_prefix));
    return inet_pton(AF_INET, text, &address->words[3]) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

void event_id_format(struct buf *out, const struct event_session *session, uint64_t sequence)
{
    char id[SESSION_ID_SIZE];

    buf_append(out, session->boot_id.data, session->boot_id.size);
    buf_printf(out, ":%s:%" PRIu64, session_id_format(session->id, id), sequence);
}

bool event_id_parse(const char *text, uint64_t *session, uint64_t *sequence)
{
    const char *number = strrchr(text, ':');
    const char *before = number ? memrchr(text, ':', (size_t)(number - text)) : NULL;
    const char *start = before ? before + 1 : text;
    char id[SESSION_ID_SIZE] = "";

    if (!number || !number[1] || number[1 + strspn(number + 1, "0123456789")] ||
        number - start >= SESSION_ID_SIZE)
        return false;
    memcpy(id, start, (size_t)(number - start));
    errno = 0;
    *sequence = strtoull(number + 1, NULL, 10);
    return errno == 0 && session_id_parse(id, session);
}

void process_uid_format(struct buf *out, const struct event_session *session,
                        const struct event_process *process)
{
    buf_append(out, session->boot_id.data, session->boot_id.size);
    buf_putc(out, ':');
    json_digits(out, process->pid);
    buf_putc(out, ':');
    json_digits(out, process->start);
}

char *time_format(uint64_t time, char out[TIME_TEXT_SIZE])
{
    /* Events come in runs within one second, and the calendar is the slow part. */
    static _Thread_local char known_text[20];
    static _Thread_local time_t known = -1;
    time_t seconds = (time_t)(time / NS_PER_SECOND);
    uint32_t fraction = (uint32_t)(time % NS_PER_SECOND);
    struct tm parts;

    if (seconds != known) {
        strftime(known_text, sizeof(known_text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
        known = seconds;
    }
    memcpy(out, known_text, 19);
    out[19] = '.';
    for (size_t at = 27; at > 20; at -= 2, fraction /= 100)
        memcpy(out + at, digit_pair(fraction % 100), 2);
    out[20] = (char)('0' + fraction);
    memcpy(out + 29, "Z", 2);
    return out;
}

static uint64_t take_fraction(const char **text)
{
    uint64_t fraction = 0;

    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)**text); ++*text, unit /= 10)
        fraction += unit * (uint64_t)(**text - '0');
    return fraction;
}

static bool join(uint64_t seconds, uint64_t fraction, uint64_t *time)
{
    return !__builtin_mul_overflow(seconds, NS_PER_SECOND, time) &&
           !__builtin_add_overflow(*time, fraction, time);
}

static bool parse_epoch(const char *text, uint64_t *time)
{
    char *end;
    uint64_t seconds = strtoull(text, &end, 10);
    const char *rest = end;
    uint64_t fraction = take_fraction(&rest);

    return isdigit((unsigned char)*text) && !*rest && join(seconds, fraction, time);
}

static bool parse_ago(const char *text, uint64_t now, uint64_t *time)
{
    static const char units[] = "smhdw";
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 604800};
    char *end;
    uint64_t count = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    uint64_t span;

    if (!isdigit((unsigned char)*text) || !unit || (end[1] && strcasecmp(end + 1, " ago") != 0))
        return false;
    if (__builtin_mul_overflow(count, seconds[unit - units] * NS_PER_SECOND, &span) || span > now)
        span = now;
    *time = now - span;
    return true;
}

/* strptime() changes its fields even when it fails. */
static bool take(const char **text, const char *format, struct tm *parts)
{
    struct tm attempt = *parts;
    const char *rest = strptime(*text, format, &attempt);

    if (!rest)
        return false;
    *text = rest;
    *parts = attempt;
    return true;
}

static bool parse_calendar(const char *text, uint64_t now, uint64_t *time)
{
    time_t seconds = (time_t)(now / NS_PER_SECOND);
    struct tm parts, zone = {0};
    uint64_t fraction;
    bool dated, local;
    int day;

    localtime_r(&seconds, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    parts.tm_isdst = -1;
    dated = take(&text, "%Y-%m-%d", &parts);
    if (dated && *text && strchr("Tt ", *text))
        text++;
    if (!take(&text, "%H:%M:%S", &parts) && !take(&text, "%H:%M", &parts) && !dated)
        return false;
    fraction = take_fraction(&text);
    local = !*text;
    if (!local && strcasecmp(text, "z") != 0 && (!take(&text, "%z", &zone) || *text))
        return false;
    day = parts.tm_mday;
    seconds = local ? mktime(&parts) : timegm(&parts) - zone.tm_gmtoff;
    return seconds >= 0 && parts.tm_mday == day && join((uint64_t)seconds, fraction, time);
}

bool time_parse(const char *text, uint64_t now, uint64_t *time)
{
    if (*text == '@')
        return parse_epoch(text + 1, time);
    return parse_ago(text, now, time) || parse_calendar(text, now, time);
}
