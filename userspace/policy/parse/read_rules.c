/* The `rules` list, and a policy's rules by id. An entry with a known id changes that rule. */
#include "base/mem.h"
#include "base/strings.h"
#include "policy/parse/reader.h"

#define DEFAULT_SEVERITY 3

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
    struct policy *policy = reader->policy;
    const struct rule *other;

    if (!names_something(map))
        return refuse_no_subject(reader, id);
    if (policy->rule_count == POLICY_RULES_MAX)
        return doc_error(reader->error, id, "the policy is past the limit of %d rules",
                         POLICY_RULES_MAX);
    *out = ARRAY_PUSH(policy->rules, policy->rule_count);
    **out = (struct rule){.id = xstrdup(id->text),
                          .action = PK_ACTION_DENY,
                          .severity = DEFAULT_SEVERITY,
                          .access = PK_ACCESS_READ,
                          .shipped = reader->shipped};
    if ((other = policy_index_rule(policy, *out)))
        return doc_error(reader->error, id, "id '%s' has the same hash as '%s'; rename it",
                         id->text, other->id);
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
    if ((first = table_put(seen, rule_folded_key(id), (void *)id_node)))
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
