#include "policy/pack.h"

#include <limits.h>

#include "base/mem.h"
#include "policy/pattern.h"
#include "yaml/document.h"

/* The limits on users' files do not count the shipped ones. */
#define FILES_MAX 256
#define LIST_MAX (2 * POLICY_PATTERNS_MAX)
#define PATTERN_TEXT_MAX (PATTERN_BYTES_MAX + sizeof("/**"))

/*
 * One walk over a struct's members either packs or unpacks them, so that the two directions cannot
 * drift apart. Exactly one member is set. Packing never writes to the struct.
 */
struct codec {
    struct buf *out;
    struct unpacker *in;
};

#define CODEC_NUMBER(codec, member, max)                                                           \
    ((codec)->in ? (void)((member) = (__typeof__(member))unpack_number((codec)->in, (max)))        \
                 : pack_number((codec)->out, (uint64_t)(member)))

/*
 * An array's length. Unpacking allocates that many zeroed items, which the caller then visits. The
 * array is sized exactly, so ARRAY_PUSH() must not be used on it.
 */
#define CODEC_ARRAY(codec, items, count, max)                                                      \
    ((codec)->in ? (void)((count) = unpack_count((codec)->in, (max)),                              \
                          (items) = (count) ? xcalloc((count), sizeof(*(items))) : NULL)           \
                 : pack_number((codec)->out, (count)))

/* A false condition is a fault in the message that is being unpacked. */
static void codec_require(const struct codec *codec, bool condition)
{
    if (codec->in && !condition)
        codec->in->failed = true;
}

static void codec_bytes(const struct codec *codec, void *data, size_t size)
{
    if (codec->in)
        unpack_into(codec->in, data, size);
    else
        pack_bytes(codec->out, data, size);
}

/* A string that may be null. */
static void codec_optional(const struct codec *codec, char **string, size_t max)
{
    if (codec->in)
        *string = unpack_optional(codec->in, max);
    else
        pack_string(codec->out, *string);
}

/* A string that is neither null nor empty. */
static void codec_string(const struct codec *codec, char **string, size_t max)
{
    codec_optional(codec, string, max);
    codec_require(codec, *string && **string);
}

static void code_strings(const struct codec *codec, struct strings *strings, size_t count_max,
                         size_t size_max)
{
    CODEC_ARRAY(codec, strings->items, strings->count, count_max);
    for (size_t i = 0; i < strings->count; i++)
        codec_string(codec, &strings->items[i], size_max);
}

/* The file's name is sent as its index in `names`. */
static void code_place(const struct codec *codec, const struct strings *names, struct place *place)
{
    size_t index = 0;

    while (codec->out && index < names->count && names->items[index] != place->source)
        index++;
    CODEC_NUMBER(codec, index, names->count);
    codec_require(codec, index < names->count);
    if (codec->in && !codec->in->failed)
        place->source = names->items[index];
    CODEC_NUMBER(codec, place->line, INT_MAX);
    CODEC_NUMBER(codec, place->column, INT_MAX);
}

static void code_patterns(const struct codec *codec, const struct strings *names,
                          struct patterns *patterns)
{
    CODEC_ARRAY(codec, patterns->items, patterns->count, LIST_MAX);
    for (size_t i = 0; i < patterns->count; i++) {
        struct pattern *pattern = &patterns->items[i];

        codec_string(codec, &pattern->text, PATTERN_TEXT_MAX);
        CODEC_NUMBER(codec, pattern->written, text_of(pattern->text).size);
        code_place(codec, names, &pattern->place);
        CODEC_NUMBER(codec, pattern->shipped, true);
        codec_optional(codec, &pattern->argument, DOC_TEXT_MAX);
    }
}

static void code_ranges(const struct codec *codec, const struct strings *names,
                        struct ranges *ranges)
{
    CODEC_ARRAY(codec, ranges->items, ranges->count, LIST_MAX);
    for (size_t i = 0; i < ranges->count; i++) {
        struct range *range = &ranges->items[i];

        codec_bytes(codec, &range->address, sizeof(range->address));
        CODEC_NUMBER(codec, range->bits, 128);
        CODEC_NUMBER(codec, range->ipv6, true);
        CODEC_NUMBER(codec, range->port, UINT16_MAX);
        code_place(codec, names, &range->place);
    }
}

static void code_hosts(const struct codec *codec, const struct strings *names,
                       struct host_names *hosts)
{
    CODEC_ARRAY(codec, hosts->items, hosts->count, LIST_MAX);
    for (size_t i = 0; i < hosts->count; i++) {
        struct host_name *host = &hosts->items[i];

        codec_string(codec, &host->name, POLICY_HOST_NAME_MAX);
        CODEC_NUMBER(codec, host->wildcard, true);
        CODEC_NUMBER(codec, host->port, UINT16_MAX);
        code_place(codec, names, &host->place);
    }
}

static void code_exceptions(const struct codec *codec, const struct strings *names,
                            struct exceptions *except)
{
    code_patterns(codec, names, &except->programs);
    code_patterns(codec, names, &except->paths);
    code_ranges(codec, names, &except->addresses);
    code_ranges(codec, names, &except->ports);
    code_strings(codec, &except->agents, LIST_MAX, POLICY_IDENTIFIER_MAX);
    CODEC_NUMBER(codec, except->roles, PK_ROLE_AGENT | PK_ROLE_TOOL);
    CODEC_NUMBER(codec, except->own_servers, true);
}

static void code_rule(const struct codec *codec, const struct strings *names, struct rule *rule)
{
    struct place place = rule_place(rule);

    codec_string(codec, &rule->id, POLICY_IDENTIFIER_MAX);
    CODEC_NUMBER(codec, rule->action, PK_ACTION_DENY);
    CODEC_NUMBER(codec, rule->severity, RULE_SEVERITY_MAX);
    codec_require(codec, rule->severity > 0);
    codec_optional(codec, &rule->title, POLICY_TITLE_MAX);
    code_strings(codec, &rule->attacks, POLICY_SHORT_LIST_MAX, strlen("T1552.001"));
    code_place(codec, names, &place);
    if (codec->in)
        rule_set_place(rule, place);
    CODEC_NUMBER(codec, rule->shipped, true);
    CODEC_NUMBER(codec, rule->best_effort, true);
    CODEC_NUMBER(codec, rule->quiet, true);
    CODEC_NUMBER(codec, rule->root_grants, true);
    CODEC_NUMBER(codec, rule->access, 2 * PK_ACCESS_EXEC - 1);
    CODEC_NUMBER(codec, rule->operations, (1U << PK_OP_COUNT) - 1);
    codec_require(codec, !(rule->operations & 1U << PK_OP_NONE));
    code_patterns(codec, names, &rule->files);
    code_patterns(codec, names, &rule->sockets);
    code_ranges(codec, names, &rule->connects);
    code_exceptions(codec, names, &rule->except);
    code_patterns(codec, names, &rule->quiet_for);
}

static void code_chain(const struct codec *codec, const struct strings *names,
                       struct launch_chain *chain)
{
    code_strings(codec, &chain->commands, LIST_MAX, DOC_TEXT_MAX);
    code_strings(codec, &chain->packages, LIST_MAX, DOC_TEXT_MAX);
    code_strings(codec, &chain->relaunch_with, LIST_MAX, DOC_TEXT_MAX);
    for (size_t i = 0; i < CHAIN_STEPS_MAX; i++)
        code_patterns(codec, names, &chain->steps[i]);
    CODEC_NUMBER(codec, chain->relaunch, true);
}

static void code_sources(const struct codec *codec, struct policy_sources *sources)
{
    CODEC_ARRAY(codec, sources->items, sources->count, FILES_MAX);
    for (size_t i = 0; i < sources->count; i++) {
        struct policy_source *source = &sources->items[i];
        struct text text;

        codec_string(codec, &source->name, DOC_TEXT_MAX);
        if (codec->out) {
            pack_bytes(codec->out, source->text.data, source->text.size);
            continue;
        }
        text = unpack_bytes(codec->in);
        buf_append(&source->text, text.data, text.size);
    }
}

static void code_policy(const struct codec *codec, struct policy *policy)
{
    const size_t hash_size = sizeof(policy->hash) - 1;
    struct strings *names = &policy->place_names;

    code_strings(codec, names, FILES_MAX, DOC_TEXT_MAX);
    codec_string(codec, &policy->name, DOC_TEXT_MAX);
    codec_optional(codec, &policy->agent, POLICY_IDENTIFIER_MAX);
    CODEC_NUMBER(codec, policy->audit, true);
    CODEC_NUMBER(codec, policy->record_attempts, true);
    codec_bytes(codec, policy->hash, hash_size);
    codec_require(codec, strspn(policy->hash, "0123456789abcdef") == hash_size);
    CODEC_ARRAY(codec, policy->rules, policy->rule_count, POLICY_RULES_MAX);
    for (size_t i = 0; i < policy->rule_count; i++)
        code_rule(codec, names, &policy->rules[i]);
    code_sources(codec, &policy->sources);
    codec_require(codec, policy->sources.count <= POLICY_FILES_MAX);
    code_chain(codec, names, &policy->chain);
    CODEC_NUMBER(codec, policy->dns_default_deny, true);
    if (policy->dns_default_deny)
        code_place(codec, names, &policy->dns_default_place);
    code_hosts(codec, names, &policy->dns_allow);
    code_hosts(codec, names, &policy->dns_deny);
    CODEC_NUMBER(codec, policy->egress_default_deny, true);
    if (policy->egress_default_deny)
        code_place(codec, names, &policy->egress_default_place);
    code_hosts(codec, names, &policy->egress_names);
    code_ranges(codec, names, &policy->egress_ranges);
    CODEC_NUMBER(codec, policy->min_ttl, UINT32_MAX);
}

void policy_pack(struct buf *out, const struct policy *policy)
{
    code_policy(&(struct codec){.out = out}, (struct policy *)policy);
}

struct policy *policy_unpack(struct unpacker *in)
{
    CLEANUP(policy_free_p) struct policy *policy = xcalloc(1, sizeof(*policy));

    code_policy(&(struct codec){.in = in}, policy);
    for (size_t i = 0; i < policy->rule_count && !in->failed; i++)
        in->failed = policy_index_rule(policy, &policy->rules[i]) != NULL;
    return in->failed ? NULL : take_ptr(policy);
}

void policy_sources_pack(struct buf *out, const struct policy_sources *sources)
{
    code_sources(&(struct codec){.out = out}, (struct policy_sources *)sources);
}

void policy_sources_unpack(struct unpacker *in, struct policy_sources *out)
{
    *out = (struct policy_sources){0};
    code_sources(&(struct codec){.in = in}, out);
}

bool policy_is_from(const struct policy *policy, const struct policy_sources *sent)
{
    const struct policy_sources *used = &policy->sources;

    for (size_t i = 0; i < used->count; i++) {
        const struct buf *text = &used->items[i].text;
        const struct buf *original = policy_sources_find(sent, used->items[i].name);

        if (!original || !text_equal((struct text){text->data, text->size},
                                     (struct text){original->data, original->size}))
            return false;
    }
    return used->count && strcmp(used->items[0].name, sent->items[0].name) == 0 &&
           strcmp(policy->name, sent->items[0].name) == 0;
}
