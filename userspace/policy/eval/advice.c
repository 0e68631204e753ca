#include "policy/eval/advice.h"

#include "base/mem.h"
#include "policy/compile/sample.h"
#include "policy/compile/tree.h"
#include "policy/compile/zones.h"
#include "policy/eval/dns_client.h"
#include "policy/shipped.h"
#include "policy/variables.h"
#include "policy/words.h"

struct adviser {
    const struct policy *policy;
    const struct policy_context *context;
    const struct compiled_policy *compiled;
    struct pk_match match;
    struct warnings *out;
};

typedef void pattern_adviser(struct adviser *, const struct rule *, const struct pattern *);

/* A pattern with braces, or a name with several ports, is warned about once. */
__attribute__((format(printf, 3, 4))) static void warn(struct adviser *adviser, struct place place,
                                                       const char *format, ...)
{
    struct warnings *out = adviser->out;
    const struct place *last = out->count ? &out->items[out->count - 1].place : NULL;
    struct buf text = {0};
    va_list arguments;

    if (last && last->source == place.source && last->line == place.line &&
        last->column == place.column)
        return;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    *ARRAY_PUSH(out->items, out->count) = (struct warning){place, buf_string(&text)};
}

static bool is_lifted(struct adviser *adviser, const struct rule *rule, const char *start,
                      const char *pattern, bool inside)
{
    sample_match(&adviser->match, start, pattern, inside);
    return pk_match_excepts(&adviser->match, rule->key);
}

static void advise_on_subject(struct adviser *adviser, const struct rule *rule,
                              const struct pattern *pattern)
{
    CLEANUP(strings_free) struct strings starts = {0};
    const char *text = pattern->text;

    variable_expand_start(text, adviser->context, &starts);
    if (!starts.count)
        warn(adviser, pattern->place, "'%.*s' names nothing here, since %.*s has no usable value",
             pattern->written, text, (int)pattern_start(text).size, text);
    else if (is_lifted(adviser, rule, starts.items[0], text, false) &&
             is_lifted(adviser, rule, starts.items[0], text, true))
        warn(adviser, pattern->place, "except.paths leaves out all of '%.*s'", pattern->written,
             text);
    else if (*text != '@' && strcmp(basename(text), "*") == 0)
        warn(adviser, pattern->place,
             "'%s' covers the files directly in the folder, and none in its subfolders; %s* covers "
             "all",
             text, text);
}

/* Warns of an exception that its rule does not cover, which is provable only without wildcards. */
static void advise_on_exception(struct adviser *adviser, const struct rule *rule,
                                const struct pattern *pattern)
{
    CLEANUP(strings_free) struct strings starts = {0};
    const struct pk_set *nodes = &adviser->match.nodes;
    const char *star = strchr(pattern->text, '*');
    uint64_t excepting = 0, guarding = 0;

    if (star && (star == pattern->text || strcmp(star, "**") != 0))
        return;
    variable_expand_start(pattern->text, adviser->context, &starts);
    for (size_t i = 0; i < starts.count; i++) {
        sample_match(&adviser->match, starts.items[i], pattern->text, false);
        for (__u32 k = 0; k < nodes->count; k++) {
            const struct tree_node *node = tree_find(adviser->compiled->tree, nodes->keys[k]);

            guarding |= node->guarding;
            if (pk_find(adviser->compiled->cells, pk_key(PK_KEY_EXCEPT, node->key, rule->key)))
                excepting |= node->excepting;
        }
    }
    if (excepting && !(excepting & guarding))
        warn(adviser, pattern->place,
             "rule '%s' does not cover '%.*s', so excepting it has no effect; an exception lifts "
             "only its own rule",
             rule->id, pattern->written, pattern->text);
}

static void advise_on_program(struct adviser *adviser, const struct rule *rule,
                              const struct pattern *pattern)
{
    static const char *const general[] = {"sh",     "bash",    "dash", "zsh",  "node",
                                          "python", "python3", "perl", "ruby", "cat",
                                          "cp",     "env",     NULL};

    if (is_among(basename(pattern->text), general))
        warn(adviser, pattern->place,
             "with '%s' excepted, rule '%s' lets through whatever the agent tells that program to "
             "do; name a script by its own path",
             pattern->text, rule->id);
}

static void advise_on_agents(struct adviser *adviser, const struct rule *rule)
{
    const char *own = adviser->policy->agent;

    for (size_t i = 0; i < rule->except.agents.count; i++) {
        const char *name = rule->except.agents.items[i];
        const struct shipped_file *file = shipped_find(name);

        if ((own && strcasecmp(own, name) == 0) || (file && strcasecmp(file->name, name) == 0))
            continue;
        AUTO_FREE char *hint =
            file ? xasprintf("did you mean '%s'?", file->name) : shipped_suggest(name);

        warn(adviser, rule_place(rule), "no profile describes an agent named '%s'; %s", name, hint);
    }
}

static void advise_on_own(struct adviser *adviser, const struct rule *rule,
                          const struct patterns *patterns, pattern_adviser *advise)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (!patterns->items[i].shipped)
            advise(adviser, rule, &patterns->items[i]);
    }
}

static void advise_on_rule(struct adviser *adviser, const struct rule *rule)
{
    advise_on_own(adviser, rule, &rule->files, advise_on_subject);
    advise_on_own(adviser, rule, &rule->sockets, advise_on_subject);
    advise_on_own(adviser, rule, &rule->except.paths, advise_on_exception);
    advise_on_own(adviser, rule, &rule->except.programs, advise_on_program);
    advise_on_agents(adviser, rule);
}

static void advise_on_wildcards(struct adviser *adviser, const struct host_names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const struct host_name *name = &names->items[i];

        if (name->wildcard && zones_open_to_anyone(name->name))
            warn(adviser, name->place,
                 "anyone can publish under %s, so *.%s allows a stranger's host; list the names "
                 "that you need",
                 name->name, name->name);
    }
}

static void advise_on_resolving(struct adviser *adviser)
{
    CLEANUP(dns_client_free_p) struct dns_client *client = NULL;
    const struct policy *policy = adviser->policy;
    const struct rule *rule = find_rule(policy, "dns.name");

    if (!policy->egress_names.count || dns_client_new(adviser->compiled, false, &client, NULL) < 0)
        return;
    for (size_t i = 0; i < policy->egress_names.count; i++) {
        const struct host_name *name = &policy->egress_names.items[i];
        AUTO_FREE char *example = xasprintf("%s%s", name->wildcard ? "any." : "", name->name);
        AUTO_BUF struct buf query = {0};
        struct pk_verdict verdict;

        if (dns_query_build(text_of(example), PK_DNS_A, &query, NULL) < 0)
            continue;
        dns_client_restart(client);
        verdict = dns_client_send(client, query.data, query.size, 0);
        if (verdict.outcome == PK_DENIED && verdict.rule == rule->key)
            warn(adviser, name->place,
                 "the dns section refuses to look up %s%s, so no connect to it can pass",
                 name->wildcard ? "*." : "", name->name);
    }
}

static void advise_on_default(struct adviser *adviser, bool denies, const char *key, const char *id)
{
    const struct rule *rule = find_rule(adviser->policy, id);

    if (denies && rule->action != PK_ACTION_DENY)
        warn(adviser, rule_place(rule), "%s denies nothing, since rule '%s' does not", key, id);
}

static void advise_on_network(struct adviser *adviser)
{
    const struct policy *policy = adviser->policy;

    advise_on_wildcards(adviser, &policy->dns_allow);
    advise_on_wildcards(adviser, &policy->egress_names);
    advise_on_resolving(adviser);
    advise_on_default(adviser, policy->dns_default_deny || policy->dns_deny.count,
                      "the dns section", "dns.name");
    advise_on_default(adviser, policy->egress_default_deny, "egress.default", "net.egress");
    if (!policy->egress_default_deny && (policy->egress_names.count || policy->egress_ranges.count))
        warn(adviser,
             policy->egress_ranges.count ? policy->egress_ranges.items[0].place
                                         : policy->egress_names.items[0].place,
             "egress.allow limits nothing until egress.default is deny");
}

void policy_advise(const struct policy *policy, const struct policy_context *context,
                   const struct compiled_policy *compiled, struct warnings *out)
{
    struct adviser adviser = {policy, context, compiled, .out = out};

    pk_match_open(&adviser.match, compiled->cells);
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (policy->rules[i].action != PK_ACTION_OFF)
            advise_on_rule(&adviser, &policy->rules[i]);
    }
    advise_on_network(&adviser);
}

void warnings_free(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        free(warnings->items[i].text);
    free(warnings->items);
}
