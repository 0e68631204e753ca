#include "policy/parse/sections.h"

#include "base/mem.h"
#include "base/strings.h"
#include "policy/address.h"
#include "policy/parse/rules.h"
#include "policy/words.h"

#define TTL_MAX 86400

static int read_default(const struct policy_reader *reader, const struct doc_node *section,
                        const char *what, bool *deny, struct place *place)
{
    static const char *const words[] = {"allow", "deny", NULL};
    const struct doc_node *node = doc_get(section, "default");
    int choice = *deny;
    int r = doc_choice(node, what, words, &choice, reader->error);

    *deny = choice;
    if (node)
        *place = node->place;
    return r;
}

/* The entry of this document's `rules` that gives the rule an action, or null. */
static const struct doc_node *action_in_rules(const struct doc_node *root, const char *id)
{
    const struct doc_node *rules = doc_get(root, "rules");

    for (size_t i = 0; i < doc_length(rules); i++) {
        if (strcasecmp(doc_get(doc_at(rules, i), "id")->text, id) == 0)
            return doc_get(doc_at(rules, i), "action");
    }
    return NULL;
}

/*
 * Reads a key that is shorthand for one rule's action. If `rules` also sets that action, the two
 * must agree, unless `yields` is set, in which case `rules` wins.
 */
static int read_action(const struct policy_reader *reader, const struct doc_node *root,
                       const struct doc_node *node, const char *what, const char *id, bool yields)
{
    const struct doc_node *other = action_in_rules(root, id);
    struct rule *rule = find_rule(reader->policy, id);
    int action = 0;
    int r = doc_choice(node, what, action_words, &action, reader->error);

    if (r < 0 || !node || !rule || (other && yields))
        return r;
    if (other && (int)rule->action != action)
        return doc_error(reader->error, node, "%s contradicts the action of rule '%s' on line %d",
                         what, id, other->place.line);
    rule->action = (enum pk_action)action;
    rule_set_place(rule, node->place);
    return 0;
}

static int read_names(const struct policy_reader *reader, const struct doc_node *list,
                      struct host_names *out)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = host_name_read(doc_at(list, i), false, out, reader->budget, reader->error);
    return r;
}

static int read_dns(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const keys[] = {"default", "allow", "deny", "tunnel", NULL};
    const struct doc_node *dns = doc_get(root, "dns"), *tunnel = doc_get(dns, "tunnel");
    struct policy *policy = reader->policy;
    int r;

    if (is_empty_list(doc_get(dns, "allow")))
        host_names_free(&policy->dns_allow);
    if ((r = doc_check_map(dns, "'dns'", keys, reader->error)) < 0 ||
        (r = read_default(reader, dns, "dns.default", &policy->dns_default_deny,
                          &policy->dns_default_place)) < 0 ||
        (r = read_names(reader, doc_get(dns, "allow"), &policy->dns_allow)) < 0 ||
        (r = read_names(reader, doc_get(dns, "deny"), &policy->dns_deny)) < 0 ||
        (r = read_action(reader, root, tunnel, "dns.tunnel", "dns.tunnel", false)) < 0)
        return r;
    return read_action(reader, root, tunnel, "dns.tunnel", "dns.tunnel.malformed", true);
}

static int read_destinations(const struct policy_reader *reader, const struct doc_node *list)
{
    struct policy *policy = reader->policy;
    size_t first;
    int r = 0;

    if (is_empty_list(list)) {
        host_names_free(&policy->egress_names);
        policy->egress_ranges.count = 0;
    }
    first = policy->egress_ranges.count;
    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const struct doc_node *node = doc_at(list, i);

        if (node->kind == DOC_SCALAR && !looks_like_address(node->text))
            r = host_name_read(node, true, &policy->egress_names, reader->budget, reader->error);
        else
            r = ranges_read(node, &policy->egress_ranges, reader->budget, reader->error);
    }
    return r < 0 ? r : ranges_check_families(&policy->egress_ranges, first, reader->error);
}

static int read_egress(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const keys[] = {"default", "allow", "after_exposure", "min_ttl", NULL};
    const struct doc_node *egress = doc_get(root, "egress");
    struct policy *policy = reader->policy;
    uint64_t ttl = policy->min_ttl;
    int r;

    if ((r = doc_check_map(egress, "'egress'", keys, reader->error)) < 0 ||
        (r = read_default(reader, egress, "egress.default", &policy->egress_default_deny,
                          &policy->egress_default_place)) < 0 ||
        (r = read_destinations(reader, doc_get(egress, "allow"))) < 0 ||
        (r = doc_number(doc_get(egress, "min_ttl"), "egress.min_ttl", 0, TTL_MAX, &ttl,
                        reader->error)) < 0)
        return r;
    policy->min_ttl = (uint32_t)ttl;
    return read_action(reader, root, doc_get(egress, "after_exposure"), "egress.after_exposure",
                       "net.egress.after-exposure", false);
}

static int read_chain(const struct policy_reader *reader, const struct doc_node *steps)
{
    struct launch_chain *chain = &reader->policy->chain;
    int r = 0;

    if (doc_length(steps) > CHAIN_STEPS_MAX)
        return doc_error(reader->error, steps, "a chain has at most %d steps", CHAIN_STEPS_MAX);
    for (size_t i = 0; steps && i < CHAIN_STEPS_MAX; i++)
        patterns_free(&chain->steps[i]);
    for (size_t i = 0; r == 0 && i < doc_length(steps); i++)
        r = read_patterns(reader, doc_at(steps, i), PATTERN_PROGRAM, &chain->steps[i]);
    return r;
}

static int read_agent(const struct policy_reader *reader, const struct doc_node *agent)
{
    static const char *const keys[] = {"name",     "commands",      "packages", "chain",
                                       "relaunch", "relaunch_with", NULL};
    struct policy *policy = reader->policy;
    const char *name = NULL;
    int r;

    if ((r = doc_check_map(agent, "'agent'", keys, reader->error)) < 0 ||
        (r = read_identifier(reader, doc_get(agent, "name"), "agent.name", &name)) < 0 ||
        !doc_length(agent))
        return r;
    if (!name && !policy->agent)
        return doc_error(reader->error, agent, "'agent' needs a 'name'");
    if (name && (!policy->agent || strcasecmp(name, policy->agent) != 0)) {
        free(policy->agent);
        policy->agent = xstrdup(name);
        launch_chain_free(&policy->chain);
    }
    if ((r = read_strings(reader, agent, "commands", &policy->chain.commands)) < 0 ||
        (r = read_strings(reader, agent, "packages", &policy->chain.packages)) < 0 ||
        (r = read_strings(reader, agent, "relaunch_with", &policy->chain.relaunch_with)) < 0 ||
        (r = read_chain(reader, doc_get(agent, "chain"))) < 0)
        return r;
    return doc_bool(doc_get(agent, "relaunch"), "agent.relaunch", &policy->chain.relaunch,
                    reader->error);
}

int read_policy_keys(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const modes[] = {"enforce", "audit", NULL};
    int mode = reader->policy->audit;
    int r;

    if ((r = doc_choice(doc_get(root, "mode"), "mode", modes, &mode, reader->error)) < 0 ||
        (r = doc_bool(doc_get(root, "record_attempts"), "record_attempts",
                      &reader->policy->record_attempts, reader->error)) < 0 ||
        (r = read_agent(reader, doc_get(root, "agent"))) < 0 ||
        (r = read_rules(reader, doc_get(root, "rules"))) < 0 || (r = read_dns(reader, root)) < 0)
        return r;
    reader->policy->audit = mode;
    return read_egress(reader, root);
}

void settle_policy(struct policy *policy)
{
    const struct rule *tunnel = find_rule(policy, "dns.tunnel");
    const struct rule *names = find_rule(policy, "dns.name");
    struct rule *malformed = find_rule(policy, "dns.tunnel.malformed");

    /*
     * A malformed query has no name for an allow list to check. So if only `tunnel` has set that
     * rule's action, it is raised to the action of dns.name.
     */
    if (policy->dns_default_deny && tunnel && names && malformed &&
        malformed->source == tunnel->source && malformed->line == tunnel->line &&
        malformed->column == tunnel->column)
        malformed->action = MAX_OF(malformed->action, names->action);
}
