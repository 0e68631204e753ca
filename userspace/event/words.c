#include "abi/image.h"
#include "base/mem.h"
#include "event/names.h"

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
