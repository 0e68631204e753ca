/* A policy's hash covers its meaning as a sorted set of facts: not layout, order or file names. */

/* OpenSSL 3's EVP calls load a provider and its configuration, a millisecond at every launch. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/mem.h"
#include "base/strings.h"
#include "policy/address.h"
#include "policy/parse/reader.h"

#define add_fact(facts, ...) (*ARRAY_PUSH((facts)->items, (facts)->count) = xasprintf(__VA_ARGS__))

static void add_patterns(struct strings *facts, const char *owner, const char *key,
                         const struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct pattern *pattern = &patterns->items[i];

        if (pattern->argument)
            add_fact(facts, "%s %s(%s) %s", owner, key, pattern->argument, pattern->text);
        else
            add_fact(facts, "%s %s %s", owner, key, pattern->text);
    }
}

static void add_strings(struct strings *facts, const char *owner, const char *key,
                        const struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        add_fact(facts, "%s %s %s", owner, key, strings->items[i]);
}

static void add_ranges(struct strings *facts, const char *owner, const char *key,
                       const struct ranges *ranges)
{
    for (size_t i = 0; i < ranges->count; i++) {
        AUTO_BUF struct buf text = {0};

        range_format(&ranges->items[i], &text);
        add_fact(facts, "%s %s %s", owner, key, buf_string(&text));
    }
}

static void add_names(struct strings *facts, const char *key, const struct host_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        add_fact(facts, ": %s %d %s %u", key, names->items[i].wildcard, names->items[i].name,
                 names->items[i].port);
}

static void add_rule(struct strings *facts, const struct rule *rule)
{
    add_fact(facts, "%s rule %d %d %u %u %u %d %d %d %s", rule->id, rule->action, rule->severity,
             rule->access, rule->operations, rule->except.roles, rule->except.own_servers,
             rule->quiet, rule->best_effort, rule->title ? rule->title : "");
    if (rule->root_grants)
        add_fact(facts, "%s not grantable", rule->id);
    add_strings(facts, rule->id, "attack", &rule->attacks);
    add_patterns(facts, rule->id, "file", &rule->files);
    add_patterns(facts, rule->id, "socket", &rule->sockets);
    add_ranges(facts, rule->id, "connect", &rule->connects);
    add_patterns(facts, rule->id, "programs", &rule->except.programs);
    add_patterns(facts, rule->id, "paths", &rule->except.paths);
    add_ranges(facts, rule->id, "addresses", &rule->except.addresses);
    add_ranges(facts, rule->id, "addresses", &rule->except.ports);
    add_strings(facts, rule->id, "agents", &rule->except.agents);
    add_patterns(facts, rule->id, "quiet_for", &rule->quiet_for);
}

static int compare_facts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void policy_digest(struct policy *policy)
{
    CLEANUP(strings_free) struct strings facts = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX sha;

    add_fact(&facts, ": policy %d %d %d %u %d %s", policy->audit, policy->dns_default_deny,
             policy->egress_default_deny, policy->min_ttl, policy->chain.relaunch,
             policy->agent ? policy->agent : "");
    if (policy->record_attempts)
        add_fact(&facts, ": record_attempts");
    for (int i = 0; i < CHAIN_STEPS_MAX; i++)
        add_patterns(&facts, ": step", (char[]){(char)('1' + i), '\0'}, &policy->chain.steps[i]);
    add_strings(&facts, ":", "commands", &policy->chain.commands);
    add_strings(&facts, ":", "relaunch_with", &policy->chain.relaunch_with);
    add_names(&facts, "dns.allow", &policy->dns_allow);
    add_names(&facts, "dns.deny", &policy->dns_deny);
    add_names(&facts, "egress.name", &policy->egress_names);
    add_ranges(&facts, ":", "egress.range", &policy->egress_ranges);
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (policy->rules[i].action != PK_ACTION_OFF)
            add_rule(&facts, &policy->rules[i]);
    }

    qsort(facts.items, facts.count, sizeof(*facts.items), compare_facts);
    SHA256_Init(&sha);
    for (size_t i = 0; i < facts.count; i++) {
        if (i == 0 || strcmp(facts.items[i], facts.items[i - 1]) != 0)
            SHA256_Update(&sha, facts.items[i], strlen(facts.items[i]) + 1);
    }
    SHA256_Final(digest, &sha);
    for (size_t i = 0; i < sizeof(digest); i++)
        snprintf(&policy->hash[2 * i], 3, "%02x", digest[i]);
}
