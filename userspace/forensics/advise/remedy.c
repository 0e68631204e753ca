/*
 * Changes are tried from the narrowest to the widest. Each is written as YAML, loaded as a user's
 * file would be, and put to the kernel's verdict code; the first that lets the event through wins.
 */
#include "forensics/advise/remedy.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/strings.h"
#include "event/names.h"
#include "forensics/advise/aliases.h"
#include "forensics/advise/retest_judge.h"
#include "forensics/advise/yaml_quote.h"
#include "policy/address.h"
#include "policy/compat.h"
#include "policy/words.h"

#define DRAFT_NAME "/picket-why/suggestion.yaml"
#define RULES_CHANGED_MAX 8
#define YAML_WIDTH 90

enum reach {
    REACH_LIST,    /* an entry in dns.allow or egress.allow */
    REACH_PAIR,    /* this program, this thing */
    REACH_THING,   /* any program */
    REACH_PROGRAM, /* anything that the rule guards */
    REACH_RULE,
};

struct draft {
    const struct circumstances *given;
    char *program; /* null if an exception cannot name it */
    struct strings aliases;
    bool has_new_alias;
    struct buf rules, lists, summary;
};

static void draft_free(struct draft *draft)
{
    free(draft->program);
    strings_free(&draft->aliases);
    buf_free(&draft->rules);
    buf_free(&draft->lists);
    buf_free(&draft->summary);
}

static char *string_of(struct text text)
{
    return xmemdup(text.size ? text.data : "", text.size);
}

static bool has_operation(const struct rule *rule, enum pk_operation operation)
{
    return rule->operations & 1U << operation;
}

/* A policy that cannot be compiled counts as one that denies. */
static bool denies(const struct circumstances *given, const struct policy *policy,
                   const struct event *event, const struct rule **rule)
{
    CLEANUP(rejudge_free) struct rejudge rejudge = {.policy = policy};
    CLEANUP(rejudge_close_session) struct rejudge_session session = {0};
    AUTO_FREE char *id = string_of(event->rule);
    const struct rule *recorded = policy_rule(policy, pk_rule_key(id));
    struct rejudged result;
    struct error error;

    *rule = NULL;
    if (rejudge_open_session(&rejudge, event->session->uid, given->home, &session, &error) < 0)
        return true;
    session.exposed = recorded && has_operation(recorded, PK_OP_AFTER_EXPOSURE);
    result = rejudge_event(&rejudge, &session, event);
    if (result.denied)
        *rule = result.rule;
    return result.denied;
}

static struct event under_name(const struct event *event, const char *name)
{
    struct event renamed = *event;

    renamed.target = text_of(name);
    renamed.second = text_of(NULL);
    return renamed;
}

static void find_aliases(struct draft *draft, const struct policy *policy)
{
    const struct circumstances *given = draft->given;
    CLEANUP(rejudge_free) struct rejudge rejudge = {.policy = policy};
    CLEANUP(rejudge_close_session) struct rejudge_session session = {0};
    uint32_t uid = given->event->session->uid;
    struct error error;

    if (rejudge_open_session(&rejudge, uid, given->home, &session, &error) == 0 &&
        aliases_add(session.image, given->event, given->home, &draft->aliases))
        draft->has_new_alias = true;
}

static bool denies_any_name(const struct draft *draft, const struct policy *policy,
                            const struct rule **rule)
{
    bool denied = denies(draft->given, policy, draft->given->event, rule);

    for (size_t i = 0; !denied && i < draft->aliases.count; i++) {
        struct event renamed = under_name(draft->given->event, draft->aliases.items[i]);

        denied = denies(draft->given, policy, &renamed, rule);
    }
    return denied;
}

const struct rule *remedy_denying_rule(const struct circumstances *given)
{
    const struct rule *rule;

    denies(given, given->policy, given->event, &rule);
    return rule;
}

static const struct host_name *listed_as_denied(const struct circumstances *given)
{
    struct text name = given->event->target;

    for (size_t i = 0; i < given->policy->dns_deny.count; i++) {
        const struct host_name *entry = &given->policy->dns_deny.items[i];
        size_t size = strlen(entry->name);

        if (name.size >= size && !strncasecmp(name.data + name.size - size, entry->name, size) &&
            (entry->wildcard ? name.size > size && name.data[name.size - size - 1] == '.'
                             : name.size == size))
            return entry;
    }
    return NULL;
}

bool remedy_setting(const struct circumstances *given, const struct rule *rule, const char **name,
                    struct place *place)
{
    bool dns = has_operation(rule, PK_OP_DNS_NAME);
    const struct host_name *entry = dns ? listed_as_denied(given) : NULL;

    if (entry) {
        *name = "dns.deny";
        *place = entry->place;
        return true;
    }
    if (!dns && !has_operation(rule, PK_OP_EGRESS))
        return false;
    for (size_t i = 0; i < given->policy->document_count; i++) {
        const struct doc_node *root = given->policy->documents[i]->root;
        const struct doc_node *node = doc_get(doc_get(root, dns ? "dns" : "egress"), "default");

        if (node && strcasecmp(node->text, "deny") == 0) {
            *name = dns ? "dns.default" : "egress.default";
            *place = node->place;
            return true;
        }
    }
    return false;
}

static void write_draft(const struct draft *draft, struct buf *out)
{
    const struct policy *policy = draft->given->policy;

    out->size = 0;
    buf_puts(out, "version: 1\nextends: ");
    yaml_quote(out, policy->sources.count ? policy->sources.items[0].name : policy->name, false);
    buf_puts(out, draft->rules.size ? "\nrules:\n" : "\n");
    buf_append(out, draft->rules.data, draft->rules.size);
    buf_append(out, draft->lists.data, draft->lists.size);
}

/* Null if it is no valid policy. */
static struct policy *load_draft(const struct draft *draft)
{
    const struct policy_sources *base = &draft->given->policy->sources;
    AUTO_FREE struct policy_source *sources = xcalloc(base->count + 1, sizeof(*sources));
    struct policy *policy = NULL;
    AUTO_BUF struct buf text = {0};
    struct error error;

    write_draft(draft, &text);
    sources[0] = (struct policy_source){DRAFT_NAME, text};
    for (size_t i = 0; i < base->count; i++)
        sources[i + 1] = base->items[i];
    if (policy_load_sources(&(struct policy_sources){sources, base->count + 1}, &policy, &error) <
        0)
        return NULL;
    return policy;
}

/* Gives 0 if the draft allows the event, 1 and the rule in the way, or -1 if it is no good. */
static int try_draft(struct draft *draft, const struct rule **blocker)
{
    const struct circumstances *given = draft->given;
    CLEANUP(policy_free_p) struct policy *policy = load_draft(draft);
    const struct rule *rule;

    if (!policy)
        return -1;
    if (!denies_any_name(draft, policy, &rule)) {
        find_aliases(draft, policy);
        return 0;
    }
    *blocker = rule ? policy_rule(given->policy, rule->key) : NULL;
    return *blocker ? 1 : -1;
}

static char *endpoint_of(const struct event *event, bool by_name)
{
    char address[ADDRESS_TEXT_SIZE];

    if (by_name && event->target.size)
        return xasprintf("%.*s:%u", (int)event->target.size, event->target.data, event->port);
    address_format(&event->address, address);
    return xasprintf(strchr(address, ':') ? "[%s]:%u" : "%s:%u", address, event->port);
}

static bool propose_list(struct draft *draft, const struct rule *rule)
{
    const struct event *event = draft->given->event;
    bool dns = event->type == EVENT_DNS;
    AUTO_FREE char *entry = dns ? string_of(event->target) : endpoint_of(event, true);

    if (draft->lists.size || !*entry || strchr(entry, '*') || !yaml_can_hold(entry) ||
        !(dns || (has_operation(rule, PK_OP_EGRESS) && event->port)))
        return false;
    buf_printf(&draft->lists, "%s:\n  allow: [", dns ? "dns" : "egress");
    yaml_quote(&draft->lists, entry, false);
    buf_puts(&draft->lists, "]\n");
    buf_printf(&draft->summary, " Every program may %s %s.", dns ? "look up" : "connect to", entry);
    if (dns && draft->given->policy->egress_default_deny)
        buf_puts(&draft->summary, " Connecting to it needs an entry in egress.allow too.");
    return true;
}

/* Whether that is the rule that denies it, after the changes so far. */
static bool is_denied_by(const struct draft *draft, const struct event *event,
                         const struct rule *rule)
{
    CLEANUP(policy_free_p) struct policy *changed = load_draft(draft);
    const struct rule *denying;

    return changed && denies(draft->given, changed, event, &denying) && denying &&
           denying->key == rule->key;
}

/* A rename or link has two paths, of which the rule may guard either. */
static bool guards_path(const struct draft *draft, const struct rule *rule, bool second)
{
    struct event half = *draft->given->event;

    if (!half.second.size && (second || !draft->aliases.count))
        return !second;
    *(second ? &half.target : &half.second) = text_of(NULL);
    return is_denied_by(draft, &half, rule);
}

static bool name_path(const struct event *event, const char *path, struct buf *out,
                      struct buf *words)
{
    if (!*path || !strchr("/@", *path) || !yaml_can_hold(path))
        return false;
    buf_puts(out, out->size ? ", " : "");
    yaml_quote(out, path, true);
    buf_printf(words, "%s%s%s", words->size ? " and " : "", path,
               S_ISDIR(event->mode) ? " with all below it" : "");
    return true;
}

/* Appends the YAML for what the event touched, and to `words` the same for people. */
static bool name_things(const struct draft *draft, const struct rule *rule, struct buf *out,
                        struct buf *words)
{
    const struct event *event = draft->given->event;

    if (event->type == EVENT_CONNECT) {
        AUTO_FREE char *endpoint = endpoint_of(event, false);

        yaml_quote(out, endpoint, false);
        buf_puts(words, endpoint);
        return rule->connects.count && event->port;
    }
    if (event->type != EVENT_FILE && event->type != EVENT_UNIX && event->type != EVENT_EXEC)
        return false;
    for (int second = 0; second < 2; second++) {
        AUTO_FREE char *path = string_of(second                      ? event->second
                                         : event->type == EVENT_EXEC ? event->process->path
                                                                     : event->target);

        if (guards_path(draft, rule, second) && !name_path(event, path, out, words))
            return false;
    }
    for (size_t i = 0; i < draft->aliases.count; i++) {
        struct event renamed = under_name(event, draft->aliases.items[i]);

        if (is_denied_by(draft, &renamed, rule) &&
            !name_path(event, draft->aliases.items[i], out, words))
            return false;
    }
    return out->size > 0;
}

static void put_words(struct buf *out, const char *key, const char *const *words, uint32_t bits)
{
    const char *separator = "";

    if (!bits)
        return;
    buf_printf(out, "%s: [", key);
    for (size_t i = 0; words[i]; i++) {
        if (bits & 1U << i) {
            buf_printf(out, "%s%s", separator, words[i]);
            separator = ", ";
        }
    }
    buf_puts(out, "]\n");
}

static void put_names(struct buf *out, const char *key, const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++)
        buf_printf(out, "%s%s%s%s", i ? "" : key, i ? ", " : ": [", names->items[i],
                   i + 1 == names->count ? "]\n" : "");
}

/* A copy of the rule for the things that it gives up, which excepts one more program. */
static void put_twin(struct draft *draft, const struct rule *rule, const char *things)
{
    enum event_type type = draft->given->event->type;
    uint64_t tag =
        table_key(table_key(0, things, strlen(things)), draft->program, strlen(draft->program));
    struct buf *out = &draft->rules;

    buf_printf(out, "  - id: %.80s.only-%04" PRIx64 "\n    %s: [%s]\n", rule->id, tag & 0xffff,
               type == EVENT_CONNECT ? "connect"
               : type == EVENT_UNIX  ? "socket"
                                     : "file",
               things);
    if (type != EVENT_CONNECT && type != EVENT_UNIX && rule->access != PK_ACCESS_READ)
        put_words(out, "    access", access_words, rule->access);
    buf_printf(out, "    severity: %s\n", severity_words[rule->severity - 1]);
    put_names(out, "    attack", &rule->attacks);
    if (rule->quiet)
        buf_puts(out, "    quiet: true\n");
    if (rule->best_effort || (rule->shipped && compat_shortfall(rule)))
        buf_puts(out, "    best_effort: true\n");
    buf_puts(out, "    except:\n");
    put_words(out, "      roles", role_words, rule->except.roles);
    put_names(out, "      agents", &rule->except.agents);
    if (rule->except.own_servers && type == EVENT_UNIX)
        buf_puts(out, "      own_servers: true\n");
    buf_puts(out, "      programs: [");
    yaml_quote(out, draft->program, true);
    for (size_t i = 0; i < rule->except.programs.count; i++) {
        const char *line = memrchr(out->data, '\n', out->size);
        size_t width = (size_t)(out->data + out->size - line);

        width += strlen(rule->except.programs.items[i].text);
        buf_puts(out, width < YAML_WIDTH ? ", " : ",\n                 ");
        yaml_quote(out, rule->except.programs.items[i].text, false);
    }
    buf_puts(out, "]\n");
}

static bool propose_thing(struct draft *draft, const struct rule *rule, bool pair)
{
    AUTO_BUF struct buf things = {0};
    AUTO_BUF struct buf words = {0};

    if ((pair && !draft->program) || !name_things(draft, rule, &things, &words))
        return false;
    buf_printf(&draft->rules, "  - id: %s\n    except: {%s: [%s]}\n", rule->id,
               draft->given->event->type == EVENT_CONNECT ? "addresses" : "paths",
               buf_string(&things));
    if (pair)
        put_twin(draft, rule, buf_string(&things));
    buf_printf(&draft->summary, " This lifts %s for %s, and only on %s.", rule->id,
               pair ? draft->program : "every program", buf_string(&words));
    return true;
}

static bool propose(struct draft *draft, const struct rule *rule, enum reach reach)
{
    if (reach == REACH_LIST)
        return propose_list(draft, rule);
    if (reach == REACH_PAIR || reach == REACH_THING)
        return propose_thing(draft, rule, reach == REACH_PAIR);
    if (reach == REACH_RULE) {
        buf_printf(&draft->rules, "  - {id: %s, action: alert}\n", rule->id);
        buf_printf(&draft->summary, " %s only alerts, for every program: nothing narrower works.",
                   rule->id);
        return true;
    }
    if (!draft->program)
        return false;
    buf_printf(&draft->rules, "  - id: %s\n    except: {programs: [", rule->id);
    yaml_quote(&draft->rules, draft->program, true);
    buf_puts(&draft->rules, "]}\n");
    buf_printf(&draft->summary, " This lifts %s for %s, on all that the rule guards.", rule->id,
               draft->program);
    return true;
}

/* Adds the narrowest change that gets past the rule. Gives what try_draft() does. */
static int lift(struct draft *draft, const struct rule **rule)
{
    const size_t sizes[] = {draft->rules.size, draft->lists.size, draft->summary.size};

    for (enum reach reach = REACH_LIST; reach <= REACH_RULE; reach++) {
        const struct rule *blocker = NULL;
        int r = propose(draft, *rule, reach) ? try_draft(draft, &blocker) : -1;

        if (r == 0 || (r > 0 && blocker != *rule)) {
            *rule = blocker;
            return r;
        }
        draft->rules.size = sizes[0];
        draft->lists.size = sizes[1];
        draft->summary.size = sizes[2];
    }
    return -1;
}

/* A scan passes over a name that adds no guard, so one can show only once another is excepted. */
static int lift_all(struct draft *draft)
{
    const struct rule *rule;
    int r;

    do {
        draft->has_new_alias = false;
        draft->rules.size = draft->lists.size = draft->summary.size = 0;
        denies_any_name(draft, draft->given->policy, &rule);
        r = rule ? 1 : -1;
        for (int i = 0; r > 0 && i < RULES_CHANGED_MAX; i++)
            r = lift(draft, &rule);
    } while (r == 0 && draft->has_new_alias);
    return r;
}

static const char *refusal(const struct circumstances *given, const struct rule *rule)
{
    if (given->event->flags & PK_FLAG_BOUND)
        return "A bound in the kernel ran out before this could be judged; no rule can allow it.";
    if (!rule)
        return "The policy has no such rule, so no change can be worked out.";
    if (strcmp(rule->id, "tamper.files") == 0 || strcmp(rule->id, "tamper.state") == 0)
        return "This rule guards picket's own policy, log and journal. Move those, or the work, "
               "elsewhere.";
    if (has_operation(rule, PK_OP_DNS_NAME) && listed_as_denied(given))
        return "Take the name out of dns.deny, or narrow that entry: no other file can undo it.";
    if (!yaml_can_hold(given->policy->name))
        return "The policy's path cannot be written in YAML.";
    return NULL;
}

void remedy_find(const struct circumstances *given, struct remedy *out)
{
    CLEANUP(draft_free) struct draft draft = {.given = given};
    AUTO_FREE char *id = string_of(given->event->rule);
    const struct rule *recorded = policy_rule(given->policy, pk_rule_key(id));
    const struct rule *rule;
    int r;

    find_aliases(&draft, given->policy);
    denies_any_name(&draft, given->policy, &rule);
    *out = (struct remedy){.checked = rule != NULL};
    if (refusal(given, recorded)) {
        buf_puts(&out->summary, refusal(given, recorded));
        return;
    }
    /* An exec event names the new program, and the exception is for the one before it. */
    if (given->event->type != EVENT_EXEC && (draft.program = program_path(given->event->process)) &&
        !yaml_can_hold(draft.program))
        free(take_ptr(draft.program));
    if (rule) {
        r = lift_all(&draft);
    } else {
        /* The kernel went by an inode or a variable, which an exception by path might not undo. */
        propose(&draft, recorded, draft.program ? REACH_PROGRAM : REACH_RULE);
        r = try_draft(&draft, &rule);
    }
    if (r != 0) {
        buf_puts(&out->summary, "No small change to the policy allows it.");
        return;
    }
    write_draft(&draft, &out->policy);
    buf_puts(&out->summary, buf_string(&draft.summary) + 1);
    if (strstr(buf_string(&draft.rules), "programs: ["))
        buf_puts(&out->summary, " The agent can run that program with any arguments.");
}

void remedy_free(struct remedy *remedy)
{
    buf_free(&remedy->policy);
    buf_free(&remedy->summary);
}
