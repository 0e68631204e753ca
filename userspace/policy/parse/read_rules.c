/* The `rules` list, and a policy's rules by id. An entry with a known id changes that rule. */
#include <ctype.h>

#include "base/mem.h"
#include "base/strings.h"
#include "logic/keys.h"
#include "policy/parse/reader.h"

#define DEFAULT_SEVERITY 3

static uint64_t folded_key(const char *id)
{
    uint64_t key = 0;

    for (; *id; id++)
        key = pk_mix(key, (uint64_t)tolower((unsigned char)*id));
    return key & ~1ULL; /* a rule's own key is odd, so the two share a table */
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
    struct rule *rule = rule_at_key(policy, folded_key(id));

    return rule && strcasecmp(rule->id, id) == 0 ? rule : NULL;
}

uint8_t rule_locks(const struct rule *rule)
{
    if (strncasecmp(rule->id, "tamper.", strlen("tamper.")) == 0)
        return PK_RULE_NO_GRANTS;
    return rule->root_grants ? PK_RULE_ROOT_GRANTS : 0;
}

void set_rule_place(struct rule *rule, struct place place)
{
    rule->source = place.source;
    rule->line = place.line;
    rule->column = place.column;
}

static int refuse_no_subject(const struct policy_reader *reader, const struct doc_node *id)
{
    const struct policy *policy = reader->policy;
    AUTO_FREE const char **ids = xcalloc(policy->rule_count + 1, sizeof(*ids));
    const char *nearest;

    for (size_t i = 0; i < policy->rule_count; i++)
        ids[i] = policy->rules[i].id;
    if ((nearest = nearest_word(id->text, ids)))
        return doc_error(reader->error, id, "there is no rule '%s' to change; did you mean '%s'?",
                         id->text, nearest);
    return doc_error(reader->error, id,
                     "there is no rule '%s' to change, and a new one needs 'file', 'connect', "
                     "'socket' or 'operation'",
                     id->text);
}

static int add_rule(const struct policy_reader *reader, const struct doc_node *map,
                    const struct doc_node *id, struct rule **out)
{
    AUTO_FREE char *quiet_id = xasprintf("%s quiet", id->text);
    uint64_t keys[] = {pk_rule_key(id->text), pk_rule_key(quiet_id), folded_key(id->text)};
    struct policy *policy = reader->policy;

    if (!names_something(map))
        return refuse_no_subject(reader, id);
    if (policy->rule_count == POLICY_RULES_MAX)
        return doc_error(reader->error, id, "the policy is past the limit of %d rules",
                         POLICY_RULES_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (rule_at_key(policy, keys[i]))
            return doc_error(reader->error, id, "id '%s' has the same hash as '%s'; rename it",
                             id->text, rule_at_key(policy, keys[i])->id);
    }
    *out = ARRAY_PUSH(policy->rules, policy->rule_count);
    **out = (struct rule){.id = xstrdup(id->text),
                          .key = keys[0],
                          .quiet_key = keys[1],
                          .action = PK_ACTION_DENY,
                          .severity = DEFAULT_SEVERITY,
                          .access = PK_ACCESS_READ,
                          .shipped = reader->shipped};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        table_put(&policy->rules_by_key, keys[i], (void *)(uintptr_t)policy->rule_count);
    return 0;
}

static int read_rule(const struct policy_reader *reader, const struct doc_node *map,
                     struct table *seen)
{
    static const char *const keys[] = {"id",        "file",        "access",    "connect",
                                       "socket",    "operation",   "action",    "except",
                                       "attack",    "severity",    "title",     "quiet",
                                       "quiet_for", "best_effort", "grantable", NULL};
    const struct doc_node *id_node = doc_get(map, "id"), *first;
    const char *id = NULL;
    struct rule *rule;
    int r;

    if ((r = doc_check_map(map, "a rule", keys, reader->error)) < 0 ||
        (r = read_identifier(reader, id_node, "id", &id)) < 0)
        return r;
    if (!id)
        return doc_error(reader->error, map, "a rule needs an 'id', such as team.deploy-keys");
    if ((first = table_put(seen, folded_key(id), (void *)id_node)))
        return doc_error(reader->error, id_node, "duplicate rule id '%s'; the first is on line %d",
                         id, first->place.line);
    rule = find_rule(reader->policy, id);
    if (!rule && (r = add_rule(reader, map, id_node, &rule)) < 0)
        return r;
    return change_rule(reader, map, rule);
}

int read_rules(const struct policy_reader *reader, const struct doc_node *list)
{
    CLEANUP(table_free) struct table seen = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = read_rule(reader, doc_at(list, i), &seen);
    return r;
}

void rule_free(struct rule *rule)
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
