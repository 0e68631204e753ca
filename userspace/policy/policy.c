#include "policy/policy.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "logic/keys.h"

uint64_t rule_folded_key(const char *id)
{
    uint64_t key = 0;

    for (; *id; id++)
        key = pk_mix(key, (uint64_t)tolower((unsigned char)*id));
    return key & ~1ULL; /* pk_rule_key() is always odd, so both kinds fit in one table */
}

/* The table holds an index plus one, since the array moves. */
static struct rule *rule_at_key(const struct policy *policy, uint64_t key)
{
    uintptr_t position = (uintptr_t)table_get(&policy->rules_by_key, key);

    return position ? &policy->rules[position - 1] : NULL;
}

const struct rule *policy_rule(const struct policy *policy, uint64_t key)
{
    return key & 1 ? rule_at_key(policy, key) : NULL;
}

struct rule *find_rule(const struct policy *policy, const char *id)
{
    struct rule *rule = rule_at_key(policy, rule_folded_key(id));

    return rule && strcasecmp(rule->id, id) == 0 ? rule : NULL;
}

const struct rule *policy_index_rule(struct policy *policy, struct rule *rule)
{
    AUTO_FREE char *quiet_id = xasprintf("%s quiet", rule->id);
    const uint64_t keys[] = {pk_rule_key(rule->id), pk_rule_key(quiet_id),
                             rule_folded_key(rule->id)};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (rule_at_key(policy, keys[i]))
            return rule_at_key(policy, keys[i]);
    }
    rule->key = keys[0];
    rule->quiet_key = keys[1];
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        table_put(&policy->rules_by_key, keys[i], (void *)(uintptr_t)(rule - policy->rules + 1));
    return NULL;
}

uint8_t rule_locks(const struct rule *rule)
{
    if (strncasecmp(rule->id, "tamper.", strlen("tamper.")) == 0)
        return PK_RULE_NO_GRANTS;
    return rule->root_grants ? PK_RULE_ROOT_GRANTS : 0;
}

/* A file that may not be written could not be restored, so deleting it is denied too. */
static uint8_t file_access(const struct rule *rule)
{
    bool keeps = rule->action == PK_ACTION_DENY && rule->access & PK_ACCESS_WRITE;

    return rule->access | (keeps ? PK_ACCESS_DELETE : 0);
}

static bool guards_a_secret(const struct rule *rule)
{
    /* The techniques of ATT&CK's Credential Access tactic that a file can serve. */
    static const char *const techniques[] = {"T1003", "T1528", "T1539", "T1552",
                                             "T1555", "T1558", "T1606", "T1649"};

    if (!rule->files.count || !(rule->access & PK_ACCESS_READ))
        return false;
    for (size_t i = 0; i < rule->attacks.count; i++) {
        for (size_t k = 0; k < ARRAY_SIZE(techniques); k++) {
            if (starts_with(rule->attacks.items[i], techniques[k]))
                return true;
        }
    }
    return strncasecmp(rule->id, "cred.", 5) == 0;
}

static uint8_t excepted_roles(const struct rule *rule, const char *agent)
{
    for (size_t i = 0; agent && i < rule->except.agents.count; i++) {
        if (strcasecmp(rule->except.agents.items[i], agent) == 0)
            return rule->except.roles | PK_ROLE_AGENT;
    }
    return rule->except.roles;
}

struct pk_guard rule_guard(const struct rule *rule, const char *agent)
{
    return (struct pk_guard){
        .rule = rule->key,
        .action = (__u8)rule->action,
        .access = file_access(rule),
        .except_roles = excepted_roles(rule, agent),
        .severity = (__u8)rule->severity,
        .flags = rule_locks(rule) | (rule->quiet ? PK_RULE_QUIET : 0) |
                 (rule->except.own_servers ? PK_RULE_OWN_SERVERS : 0) |
                 (guards_a_secret(rule) ? PK_RULE_SECRET : 0) |
                 (rule->except.programs.count ? PK_RULE_PROGRAMS : 0),
    };
}

void patterns_free(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        free(patterns->items[i].text);
        free(patterns->items[i].argument);
    }
    free(patterns->items);
    *patterns = (struct patterns){0};
}

void host_names_free(struct host_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i].name);
    free(names->items);
    *names = (struct host_names){0};
}

void launch_chain_free(struct launch_chain *chain)
{
    strings_free(&chain->commands);
    strings_free(&chain->packages);
    strings_free(&chain->relaunch_with);
    for (size_t i = 0; i < CHAIN_STEPS_MAX; i++)
        patterns_free(&chain->steps[i]);
    chain->relaunch = false;
}

static void rule_free(struct rule *rule)
{
    free(rule->id);
    free(rule->title);
    strings_free(&rule->attacks);
    patterns_free(&rule->files);
    patterns_free(&rule->sockets);
    free(rule->connects.items);
    patterns_free(&rule->except.programs);
    patterns_free(&rule->except.paths);
    free(rule->except.addresses.items);
    free(rule->except.ports.items);
    strings_free(&rule->except.agents);
    patterns_free(&rule->quiet_for);
}

const struct buf *policy_sources_find(const struct policy_sources *sources, const char *name)
{
    for (size_t i = 0; i < sources->count; i++) {
        if (strcmp(sources->items[i].name, name) == 0)
            return &sources->items[i].text;
    }
    return NULL;
}

void policy_sources_free(struct policy_sources *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        free(sources->items[i].name);
        buf_free(&sources->items[i].text);
    }
    free(sources->items);
    *sources = (struct policy_sources){0};
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->rule_count; i++)
        rule_free(&policy->rules[i]);
    policy_sources_free(&policy->sources);
    launch_chain_free(&policy->chain);
    host_names_free(&policy->dns_allow);
    host_names_free(&policy->dns_deny);
    host_names_free(&policy->egress_names);
    table_free(&policy->rules_by_key);
    free(policy->egress_ranges.items);
    strings_free(&policy->place_names);
    free(policy->rules);
    free(policy->agent);
    free(policy->name);
    free(policy);
}
