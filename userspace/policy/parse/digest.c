/* The policy is written out as one line for each setting, and the sorted lines are hashed. */
#include "policy/parse/digest.h"

/* OpenSSL 3's EVP calls would load a provider, which costs every launch a millisecond. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/hex.h"
#include "base/mem.h"
#include "policy/address.h"

#define add_line(lines, ...) (*ARRAY_PUSH((lines)->items, (lines)->count) = xasprintf(__VA_ARGS__))

static void add_patterns(struct strings *lines, const char *owner, const char *key,
                         const struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct pattern *pattern = &patterns->items[i];

        if (pattern->argument)
            add_line(lines, "%s %s(%s) %s", owner, key, pattern->argument, pattern->text);
        else
            add_line(lines, "%s %s %s", owner, key, pattern->text);
    }
}

static void add_strings(struct strings *lines, const char *owner, const char *key,
                        const struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        add_line(lines, "%s %s %s", owner, key, strings->items[i]);
}

static void add_ranges(struct strings *lines, const char *owner, const char *key,
                       const struct ranges *ranges)
{
    for (size_t i = 0; i < ranges->count; i++) {
        AUTO_BUF struct buf text = {0};

        range_format(&ranges->items[i], &text);
        add_line(lines, "%s %s %s", owner, key, buf_string(&text));
    }
}

static void add_names(struct strings *lines, const char *key, const struct host_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        add_line(lines, ": %s %d %s %u", key, names->items[i].wildcard, names->items[i].name,
                 names->items[i].port);
}

static void add_rule(struct strings *lines, const struct rule *rule)
{
    add_line(lines, "%s rule %d %d %u %u %u %d %d %d %s", rule->id, rule->action, rule->severity,
             rule->access, rule->operations, rule->except.roles, rule->except.own_servers,
             rule->quiet, rule->best_effort, rule->title ? rule->title : "");
    if (rule->root_grants)
        add_line(lines, "%s not grantable", rule->id);
    add_strings(lines, rule->id, "attack", &rule->attacks);
    add_patterns(lines, rule->id, "file", &rule->files);
    add_patterns(lines, rule->id, "socket", &rule->sockets);
    add_ranges(lines, rule->id, "connect", &rule->connects);
    add_patterns(lines, rule->id, "programs", &rule->except.programs);
    add_patterns(lines, rule->id, "paths", &rule->except.paths);
    add_ranges(lines, rule->id, "addresses", &rule->except.addresses);
    add_ranges(lines, rule->id, "addresses", &rule->except.ports);
    add_strings(lines, rule->id, "agents", &rule->except.agents);
    add_patterns(lines, rule->id, "quiet_for", &rule->quiet_for);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void policy_digest(struct policy *policy)
{
    CLEANUP(strings_free) struct strings lines = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX sha;

    add_line(&lines, ": policy %d %d %d %u %d %s", policy->audit, policy->dns_default_deny,
             policy->egress_default_deny, policy->min_ttl, policy->chain.relaunch,
             policy->agent ? policy->agent : "");
    if (policy->record_attempts)
        add_line(&lines, ": record_attempts");
    for (int i = 0; i < CHAIN_STEPS_MAX; i++)
        add_patterns(&lines, ": step", (char[]){(char)('1' + i), '\0'}, &policy->chain.steps[i]);
    add_strings(&lines, ":", "commands", &policy->chain.commands);
    add_strings(&lines, ":", "relaunch_with", &policy->chain.relaunch_with);
    add_names(&lines, "dns.allow", &policy->dns_allow);
    add_names(&lines, "dns.deny", &policy->dns_deny);
    add_names(&lines, "egress.name", &policy->egress_names);
    add_ranges(&lines, ":", "egress.range", &policy->egress_ranges);
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (policy->rules[i].action != PK_ACTION_OFF)
            add_rule(&lines, &policy->rules[i]);
    }

    qsort(lines.items, lines.count, sizeof(*lines.items), compare_lines);
    SHA256_Init(&sha);
    for (size_t i = 0; i < lines.count; i++) {
        if (i == 0 || strcmp(lines.items[i], lines.items[i - 1]) != 0)
            SHA256_Update(&sha, lines.items[i], strlen(lines.items[i]) + 1);
    }
    SHA256_Final(digest, &sha);
    hex_format(digest, sizeof(digest), policy->hash);
}
