#include "policy/compile/zones.h"

#include "base/mem.h"
#include "logic/dns_zones.h"

#define ZONE_CELLS 4096

#define EMBED(symbol, path)                                                                        \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");      \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(zones_public_suffixes, PUBLIC_SUFFIX_LIST);
EMBED(zones_providers, DNS_RULES "/providers.txt");
EMBED(zones_tenants, DNS_RULES "/tenants.txt");
EMBED(zones_labels, DNS_RULES "/labels.txt");

struct zone_rule {
    struct text name;
    char mark; /* '*' or '!' if the name had "*." or "!" before it */
};

/* Both formats are names between spaces, and comments to the end of the line. */
static bool next_rule(const char **cursor, struct zone_rule *rule)
{
    const char *at = *cursor + strspn(*cursor, " \r\n");

    while (*at == '#' || *at == '/') {
        at += strcspn(at, "\n");
        at += strspn(at, " \r\n");
    }
    rule->mark = '\0';
    if (*at == '!' || starts_with(at, "*.")) {
        rule->mark = *at;
        at += *at == '!' ? 1 : 2;
    }
    rule->name = (struct text){at, strcspn(at, " \r\n")};
    *cursor = at + rule->name.size;
    return rule->name.size > 0;
}

uint64_t zones_name_key(const uint64_t seed[2], struct text name)
{
    struct pk_hasher hasher = {.seed = {seed[0], seed[1]}};
    struct pk_name label = {0};
    uint64_t key = 0;

    for (size_t end = name.size; end > 0;) {
        const char *dot = memrchr(name.data, '.', end);
        size_t start = dot ? (size_t)(dot - name.data) + 1 : 0;

        label.size = MIN_OF(end - start, PK_NAME_MAX);
        for (size_t i = 0; i < label.size; i++)
            label.bytes[i] = pk_dns_lower(name.data[start + i]);
        key = pk_dns_child_key(key, pk_hash_name(&hasher, &label));
        end = dot ? start - 1 : 0;
    }
    return key;
}

static bool add_zone(union pk_cell *cells, const uint64_t seed[2], struct text name, unsigned flags)
{
    uint64_t key = zones_name_key(seed, name);

    for (__u32 probe = 0; probe < PK_ZONE_PROBES_MAX; probe++) {
        __u64 *bucket = cells[pk_probe(key, probe, cells[0].header.mask)].bucket;

        for (int i = 0; i < 4; i++) {
            if (bucket[i] && pk_zone_word(bucket[i]) != pk_zone_word(key))
                continue;
            bucket[i] |= pk_zone_word(key) | flags;
            return true;
        }
    }
    return false;
}

static bool add_list(union pk_cell *cells, const uint64_t seed[2], const char *list, unsigned flags)
{
    for (struct zone_rule rule; next_rule(&list, &rule);) {
        if (!add_zone(cells, seed, rule.name, flags))
            return false;
    }
    return true;
}

/*
 * A rule that is not ASCII is left as it is, so it never matches its xn-- form. The names below
 * such a suffix then share one budget, which errs on the strict side.
 */
static bool add_public_suffixes(union pk_cell *cells, const uint64_t seed[2])
{
    const char *list = zones_public_suffixes;
    const char *private = strstr(list, "===BEGIN PRIVATE DOMAINS===");

    for (struct zone_rule rule; next_rule(&list, &rule);) {
        unsigned flags = rule.mark == '*'   ? PK_ZONE_WILDCARD
                         : rule.mark == '!' ? PK_ZONE_EXCEPTION
                                            : PK_ZONE_SUFFIX;

        if (private && list > private)
            flags |= PK_ZONE_PRIVATE;
        if (!add_zone(cells, seed, rule.name, flags))
            return false;
    }
    return true;
}

int zones_compile(const uint64_t seed[2], struct compiled_policy *out)
{
    for (__u32 size = ZONE_CELLS; size <= 64 * ZONE_CELLS; size *= 2) {
        AUTO_FREE union pk_cell *cells = xcalloc(size + 1, sizeof(*cells));

        cells[0].header = (struct pk_header){.seed = {seed[0], seed[1]}, .mask = size - 1};
        if (add_public_suffixes(cells, seed) &&
            add_list(cells, seed, zones_providers, PK_ZONE_PROVIDER) &&
            add_list(cells, seed, zones_tenants, PK_ZONE_PROVIDER) &&
            add_list(cells, seed, zones_labels, PK_ZONE_COMMON) &&
            add_list(cells, seed, "in-addr.arpa", PK_ZONE_REVERSE4) &&
            add_list(cells, seed, "ip6.arpa", PK_ZONE_REVERSE6)) {
            *out = (struct compiled_policy){.cells = take_ptr(cells), .count = size + 1};
            return 0;
        }
    }
    return -E2BIG;
}

/* How many labels `name` is below `zone`, or -1. */
static int depth_below(struct text name, struct text zone)
{
    size_t rest = name.size - zone.size;
    int depth = 0;

    if (name.size < zone.size || memcmp(name.data + rest, zone.data, zone.size) != 0 ||
        (rest && name.data[rest - 1] != '.'))
        return -1;
    for (size_t i = 0; i < rest; i++)
        depth += name.data[i] == '.';
    return depth;
}

/* A rule that starts with `*.` also opens the zones up to `reach` labels below it. */
static bool list_opens(const char *list, struct text zone, int reach)
{
    for (struct zone_rule rule; next_rule(&list, &rule);) {
        int depth = depth_below(zone, rule.name);

        if (rule.mark != '!' && depth_below(rule.name, zone) >= 0)
            return true;
        if (rule.mark == '*' && depth > 0 && depth <= reach)
            return true;
    }
    return false;
}

bool zones_open_to_anyone(const char *zone)
{
    struct text name = {zone, strlen(zone)};

    return list_opens(zones_public_suffixes, name, 1) || list_opens(zones_tenants, name, 2);
}
