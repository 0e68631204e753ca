#include "policy/parse/rules.h"

#include <ctype.h>

#include "base/mem.h"
#include "policy/address.h"
#include "policy/words.h"

#define DEFAULT_SEVERITY 3

bool is_empty_list(const struct doc_node *node)
{
    return node && node->kind == DOC_LIST && node->count == 0;
}

int read_identifier(const struct policy_reader *reader, const struct doc_node *node,
                    const char *what, const char **out)
{
    int r = doc_string(node, what, out, reader->error);

    if (r < 0 || !node)
        return r;
    for (const char *at = *out; *at; at++) {
        if ((!isalnum((unsigned char)*at) && !strchr("._-", *at)) ||
            at - *out == POLICY_IDENTIFIER_MAX)
            return doc_error(reader->error, node,
                             "%s '%.100s' must be at most %d letters, digits, dots, '-' and '_'",
                             what, *out, POLICY_IDENTIFIER_MAX);
    }
    return 0;
}

static int check_short_list(const struct policy_reader *reader, const struct doc_node *list,
                            const char *what)
{
    if (doc_length(list) <= POLICY_SHORT_LIST_MAX)
        return 0;
    return doc_error(reader->error, list, "%s is past the limit of %d entries", what,
                     POLICY_SHORT_LIST_MAX);
}

int read_strings(const struct policy_reader *reader, const struct doc_node *map, const char *key,
                 struct strings *out)
{
    const struct doc_node *list = doc_get(map, key);
    int r = check_short_list(reader, list, key);

    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const char *text = "";

        if ((r = doc_string(doc_at(list, i), key, &text, reader->error)) == 0)
            strings_add(out, text);
    }
    return r;
}

typedef int range_reader(const struct policy_reader *, const struct doc_node *, struct ranges *);

static int read_ranges(const struct policy_reader *reader, const struct doc_node *list,
                       range_reader *read_one, struct ranges *out)
{
    size_t first = out->count;
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = read_one(reader, doc_at(list, i), out);
    return r < 0 || !list ? r : ranges_check_families(out, first, reader->error);
}

/* Returns a bit for each word of the list, or a negative errno. */
static int read_words(const struct policy_reader *reader, const struct doc_node *list,
                      const char *what, const char *const *words)
{
    int bits = 0;

    for (size_t i = 0; i < doc_length(list); i++) {
        int index = 0;
        int r = doc_choice(doc_at(list, i), what, words, &index, reader->error);

        if (r < 0)
            return r;
        bits |= 1 << index;
    }
    return bits;
}

static bool is_technique(const char *id)
{
    static const char digits[] = "0123456789";

    if (*id != 'T' || strspn(id + 1, digits) != 4)
        return false;
    return !id[5] || (id[5] == '.' && strspn(id + 6, digits) == 3 && !id[9]);
}

static int read_attacks(const struct policy_reader *reader, const struct doc_node *list,
                        struct strings *out)
{
    int r = check_short_list(reader, list, "attack");

    if (list)
        strings_free(out);
    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        AUTO_FREE char *id = NULL;
        const char *text = "";

        if ((r = doc_string(doc_at(list, i), "attack", &text, reader->error)) < 0)
            break;
        id = xstrdup(text);
        *id = (char)toupper((unsigned char)*id);
        if (!is_technique(id))
            return doc_error(reader->error, doc_at(list, i),
                             "attack takes an ATT&CK technique such as T1552.001, not '%.64s'",
                             text);
        strings_add(out, id);
    }
    return r;
}

static int read_agents(const struct policy_reader *reader, const struct doc_node *list,
                       struct strings *out)
{
    int r = check_short_list(reader, list, "except.agents");

    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const char *name = "";

        if ((r = read_identifier(reader, doc_at(list, i), "an agent's name", &name)) == 0)
            strings_add(out, name);
    }
    return r;
}

static void clear_emptied(const struct doc_node *map, struct exceptions *except)
{
    if (is_empty_list(doc_get(map, "programs")))
        patterns_free(&except->programs);
    if (is_empty_list(doc_get(map, "paths")))
        patterns_free(&except->paths);
    if (is_empty_list(doc_get(map, "addresses")))
        except->addresses.count = 0;
    if (is_empty_list(doc_get(map, "ports")))
        except->ports.count = 0;
    if (is_empty_list(doc_get(map, "agents")))
        strings_free(&except->agents);
    if (is_empty_list(doc_get(map, "roles")))
        except->roles = 0;
}

static int read_exceptions(const struct policy_reader *reader, const struct doc_node *map,
                           struct rule *rule)
{
    static const char *const keys[] = {"programs",  "roles", "agents",      "paths",
                                       "addresses", "ports", "own_servers", NULL};
    enum pattern_use paths = rule->sockets.count ? PATTERN_SOCKET : PATTERN_FILE;
    struct exceptions *out = &rule->except;
    int r = doc_check_map(map, "'except'", keys, reader->error);

    if (r < 0)
        return r;
    clear_emptied(map, out);
    if ((r = patterns_read(reader, doc_get(map, "programs"), PATTERN_PROGRAM, &out->programs)) <
            0 ||
        (r = patterns_read(reader, doc_get(map, "paths"), paths, &out->paths)) < 0 ||
        (r = read_ranges(reader, doc_get(map, "addresses"), ranges_read, &out->addresses)) < 0 ||
        (r = read_ranges(reader, doc_get(map, "ports"), ports_read, &out->ports)) < 0 ||
        (r = read_agents(reader, doc_get(map, "agents"), &out->agents)) < 0 ||
        (r = read_words(reader, doc_get(map, "roles"), "a role", role_words)) < 0)
        return r;
    out->roles |= (uint8_t)r;
    if (out->roles == (PK_ROLE_AGENT | PK_ROLE_TOOL))
        return doc_error(reader->error, map,
                         "with both roles excepted the rule can never apply; use 'action: record'");
    return doc_bool(doc_get(map, "own_servers"), "own_servers", &out->own_servers, reader->error);
}

static int read_files(const struct policy_reader *reader, const struct doc_node *list,
                      struct patterns *out)
{
    size_t first = out->count;
    int r = patterns_read(reader, list, PATTERN_FILE, out);

    for (size_t i = first; r == 0 && i < out->count; i++) {
        const struct pattern *pattern = &out->items[i];

        if (starts_with(pattern->text, "/dev/") && !starts_with(pattern->text, "/dev/shm/"))
            return place_error(reader->error, pattern->place,
                               "a file rule never applies to a device; disks are 'operation: "
                               "raw-disk', and other devices need file permissions or a sandbox");
    }
    return r;
}

static int read_subjects(const struct policy_reader *reader, const struct doc_node *map,
                         struct rule *rule)
{
    const struct doc_node *access = doc_get(map, "access");
    int r;

    if ((r = read_files(reader, doc_get(map, "file"), &rule->files)) < 0 ||
        (r = patterns_read(reader, doc_get(map, "socket"), PATTERN_SOCKET, &rule->sockets)) < 0 ||
        (r = read_ranges(reader, doc_get(map, "connect"), ranges_read, &rule->connects)) < 0 ||
        (r = read_words(reader, doc_get(map, "operation"), "operation", operation_words)) < 0)
        return r;
    rule->operations |= (uint32_t)r << 1;
    if (!access)
        return 0;
    if ((r = read_words(reader, access, "access", access_words)) < 0)
        return r;
    if (r == 0)
        return doc_error(reader->error, access,
                         "with no access the rule can never apply; use 'action: off'");
    rule->access = (uint8_t)r;
    return 0;
}

static int read_grantable(const struct policy_reader *reader, const struct doc_node *node,
                          struct rule *rule)
{
    bool grantable = !rule->root_grants;
    int r = doc_bool(node, "grantable", &grantable, reader->error);

    if (r == 0 && node && grantable && rule_locks(rule) == PK_RULE_NO_GRANTS)
        return doc_error(reader->error, node, "no grant lifts a tamper rule");
    rule->root_grants = !grantable;
    return r;
}

/* Reads an entry of `quiet_for` that applies only to some first arguments. */
static int read_probe(const struct policy_reader *reader, const struct doc_node *map,
                      struct patterns *out)
{
    static const char *const keys[] = {"programs", "arguments", NULL};
    CLEANUP(strings_free) struct strings arguments = {0};
    int r;

    if ((r = doc_check_map(map, "an entry of 'quiet_for'", keys, reader->error)) < 0 ||
        (r = read_strings(reader, map, "arguments", &arguments)) < 0)
        return r;
    if (!arguments.count || !doc_length(doc_get(map, "programs")))
        return doc_error(reader->error, map,
                         "an entry of 'quiet_for' is a pattern, or has 'programs' and 'arguments'");
    for (size_t i = 0; r == 0 && i < arguments.count; i++) {
        size_t first = out->count;

        r = patterns_read(reader, doc_get(map, "programs"), PATTERN_PROGRAM, out);
        while (first < out->count)
            out->items[first++].argument = xstrdup(arguments.items[i]);
    }
    return r;
}

static int read_quiet_for(const struct policy_reader *reader, const struct doc_node *list,
                          struct patterns *out)
{
    int r = 0;

    if (is_empty_list(list))
        patterns_free(out);
    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const struct doc_node *entry = doc_at(list, i);

        r = entry->kind == DOC_MAP ? read_probe(reader, entry, out)
                                   : patterns_read(reader, entry, PATTERN_PROGRAM, out);
    }
    return r;
}

static int read_outcome(const struct policy_reader *reader, const struct doc_node *map,
                        struct rule *rule)
{
    const struct doc_node *action_node = doc_get(map, "action");
    int action = (int)rule->action, severity = rule->severity - 1;
    struct error *error = reader->error;
    const char *title = NULL;
    int r;

    if (action_node && action_node->text && strcasecmp(action_node->text, "allow") == 0)
        return doc_error(error, action_node,
                         "no rule allows, since the strictest wins; add an 'except' to the rule "
                         "that denies, or give it 'action: off'");
    if ((r = doc_choice(action_node, "action", action_words, &action, error)) < 0 ||
        (r = doc_choice(doc_get(map, "severity"), "severity", severity_words, &severity, error)) <
            0 ||
        (r = doc_string(doc_get(map, "title"), "title", &title, error)) < 0 ||
        (r = doc_bool(doc_get(map, "quiet"), "quiet", &rule->quiet, error)) < 0 ||
        (r = doc_bool(doc_get(map, "best_effort"), "best_effort", &rule->best_effort, error)) < 0 ||
        (r = read_grantable(reader, doc_get(map, "grantable"), rule)) < 0 ||
        (r = read_quiet_for(reader, doc_get(map, "quiet_for"), &rule->quiet_for)) < 0)
        return r;
    rule->action = (enum pk_action)action;
    rule->severity = severity + 1;
    if (title && strlen(title) > POLICY_TITLE_MAX)
        return doc_error(error, doc_get(map, "title"), "title is longer than %d bytes",
                         POLICY_TITLE_MAX);
    if (title) {
        free(rule->title);
        rule->title = xstrdup(title);
    }
    return read_attacks(reader, doc_get(map, "attack"), &rule->attacks);
}

/* Refuses a key that would have no effect on what the rule names. */
static int check_keys_apply(const struct policy_reader *reader, const struct doc_node *map,
                            const struct rule *rule)
{
    const struct doc_node *except = doc_get(map, "except");
    const struct {
        const struct doc_node *node;
        const char *key, *needs;
        bool applies;
    } keys[] = {
        {doc_get(map, "access"), "access", "file", rule->files.count},
        {doc_get(except, "paths"), "except.paths", "file' or 'socket",
         rule->files.count || rule->sockets.count},
        {doc_get(except, "addresses"), "except.addresses", "connect", rule->connects.count},
        {doc_get(except, "ports"), "except.ports", "connect", rule->connects.count},
        {doc_get(except, "own_servers"), "except.own_servers", "socket", rule->sockets.count},
    };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (doc_length(keys[i].node) && !keys[i].applies)
            return doc_error(reader->error, keys[i].node, "%s applies only to a rule with '%s'",
                             keys[i].key, keys[i].needs);
    }
    return 0;
}

static bool names_something(const struct doc_node *map)
{
    return doc_length(doc_get(map, "file")) || doc_length(doc_get(map, "socket")) ||
           doc_length(doc_get(map, "connect")) || doc_length(doc_get(map, "operation"));
}

/* Applies one entry of `rules`. Its lists add to those that the rule already has. */
static int change_rule(const struct policy_reader *reader, const struct doc_node *map,
                       struct rule *rule)
{
    enum pk_action action = rule->action;
    uint8_t access = rule->access;
    int r;

    rule_set_place(rule, map->place);
    if ((r = read_subjects(reader, map, rule)) < 0 || (r = read_outcome(reader, map, rule)) < 0 ||
        (r = read_exceptions(reader, doc_get(map, "except"), rule)) < 0)
        return r;
    if (!reader->shipped && (names_something(map) || rule->access & ~access ||
                             (rule->action == PK_ACTION_DENY && action != PK_ACTION_DENY)))
        rule->shipped = false;
    return check_keys_apply(reader, map, rule);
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
                    const struct doc_node *id)
{
    struct policy *policy = reader->policy;
    const struct rule *other;
    struct rule *rule;

    if (!names_something(map))
        return refuse_no_subject(reader, id);
    if (policy->rule_count == POLICY_RULES_MAX)
        return doc_error(reader->error, id, "the policy is past the limit of %d rules",
                         POLICY_RULES_MAX);
    rule = ARRAY_PUSH(policy->rules, policy->rule_count);
    *rule = (struct rule){.id = xstrdup(id->text),
                          .action = PK_ACTION_DENY,
                          .severity = DEFAULT_SEVERITY,
                          .access = PK_ACCESS_READ,
                          .shipped = reader->shipped};
    if ((other = policy_index_rule(policy, rule)))
        return doc_error(reader->error, id, "id '%s' has the same hash as '%s'; rename it",
                         id->text, other->id);
    return change_rule(reader, map, rule);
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
    return rule ? change_rule(reader, map, rule) : add_rule(reader, map, id_node);
}

int read_rules(const struct policy_reader *reader, const struct doc_node *list)
{
    CLEANUP(table_free) struct table seen = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = read_rule(reader, doc_at(list, i), &seen);
    return r;
}
