#include "forensics/advise/draft.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "forensics/advise/yaml_quote.h"
#include "forensics/report/display.h"
#include "policy/compat.h"
#include "policy/parse/load.h"
#include "policy/words.h"

#define DRAFT_NAME "/picket-why/suggestion.yaml"
#define YAML_WIDTH 90

void draft_free(struct draft *draft)
{
    free(draft->program);
    strings_free(&draft->aliases);
    buf_free(&draft->rules);
    buf_free(&draft->lists);
    buf_free(&draft->summary);
}

void draft_write(const struct draft *draft, struct buf *out)
{
    const struct policy *policy = draft->context->policy;

    out->size = 0;
    buf_puts(out, "version: 1\nextends: ");
    yaml_quote(out, policy->sources.count ? policy->sources.items[0].name : policy->name, false);
    buf_puts(out, draft->rules.size ? "\nrules:\n" : "\n");
    buf_append(out, draft->rules.data, draft->rules.size);
    buf_append(out, draft->lists.data, draft->lists.size);
}

struct policy *draft_load(const struct draft *draft)
{
    const struct policy_sources *base = &draft->context->policy->sources;
    AUTO_FREE struct policy_source *sources = xcalloc(base->count + 1, sizeof(*sources));
    const struct policy_sources all = {sources, base->count + 1};
    struct policy *policy = NULL;
    AUTO_BUF struct buf text = {0};
    struct error error;

    draft_write(draft, &text);
    sources[0] = (struct policy_source){DRAFT_NAME, text};
    for (size_t i = 0; i < base->count; i++)
        sources[i + 1] = base->items[i];
    return policy_load_sources(&all, &policy, &error) < 0 ? NULL : policy;
}

static char *endpoint_of(const struct event *event, bool by_name)
{
    const char *address = FORMAT_ADDRESS(&event->address);

    if (by_name && event->target.size)
        return xasprintf("%.*s:%u", (int)event->target.size, event->target.data, event->port);
    return xasprintf(strchr(address, ':') ? "[%s]:%u" : "%s:%u", address, event->port);
}

static bool propose_list(struct draft *draft, const struct rule *rule)
{
    const struct event *event = draft->context->event;
    bool dns = event->type == EVENT_DNS;
    AUTO_FREE char *entry = dns ? text_dup(event->target) : endpoint_of(event, true);

    if (draft->lists.size || !*entry || strchr(entry, '*') || !yaml_can_hold(entry) ||
        !(dns || (rule_has_operation(rule, PK_OP_EGRESS) && event->port)))
        return false;
    buf_printf(&draft->lists, "%s:\n  allow: [", dns ? "dns" : "egress");
    yaml_quote(&draft->lists, entry, false);
    buf_puts(&draft->lists, "]\n");
    buf_printf(&draft->summary, " Every program may %s %s.", dns ? "look up" : "connect to", entry);
    if (dns && draft->context->policy->egress_default_deny)
        buf_puts(&draft->summary, " Connecting to it needs an entry in egress.allow too.");
    return true;
}

/* Whether `rule` denies the event under the draft as it stands. */
static bool is_denied_by(const struct draft *draft, const struct event *event,
                         const struct rule *rule)
{
    CLEANUP(policy_free_p) struct policy *changed = draft_load(draft);
    const struct rule *denying;

    return changed && reeval_denies(draft->context, changed, event, &denying) && denying &&
           denying->key == rule->key;
}

/* A rename or link has two paths, of which the rule may guard either. */
static bool guards_path(const struct draft *draft, const struct rule *rule, bool second)
{
    struct event half = *draft->context->event;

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

/* Appends the event's targets to `out` as YAML, and to `words` as prose. */
static bool name_targets(const struct draft *draft, const struct rule *rule, struct buf *out,
                         struct buf *words)
{
    const struct event *event = draft->context->event;

    if (event->type == EVENT_CONNECT) {
        AUTO_FREE char *endpoint = endpoint_of(event, false);

        yaml_quote(out, endpoint, false);
        buf_puts(words, endpoint);
        return rule->connects.count && event->port;
    }
    if (event->type != EVENT_FILE && event->type != EVENT_UNIX && event->type != EVENT_EXEC)
        return false;
    for (int second = 0; second < 2; second++) {
        AUTO_FREE char *path = text_dup(second                      ? event->second
                                        : event->type == EVENT_EXEC ? event->process->path
                                                                    : event->target);

        if (guards_path(draft, rule, second) && !name_path(event, path, out, words))
            return false;
    }
    for (size_t i = 0; i < draft->aliases.count; i++) {
        struct event renamed = event_under_name(event, draft->aliases.items[i]);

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

/* Writes a copy of the rule that guards only the excepted targets, and excepts one more program. */
static void put_narrowed_rule(struct draft *draft, const struct rule *rule, const char *targets)
{
    enum event_type type = draft->context->event->type;
    uint64_t tag =
        table_key(table_key(0, targets, strlen(targets)), draft->program, strlen(draft->program));
    struct buf *out = &draft->rules;

    buf_printf(out, "  - id: %.80s.only-%04" PRIx64 "\n    %s: [%s]\n", rule->id, tag & 0xffff,
               type == EVENT_CONNECT ? "connect"
               : type == EVENT_UNIX  ? "socket"
                                     : "file",
               targets);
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

static bool propose_target(struct draft *draft, const struct rule *rule, bool pair)
{
    AUTO_BUF struct buf targets = {0};
    AUTO_BUF struct buf words = {0};

    if ((pair && !draft->program) || !name_targets(draft, rule, &targets, &words))
        return false;
    buf_printf(&draft->rules, "  - id: %s\n    except: {%s: [%s]}\n", rule->id,
               draft->context->event->type == EVENT_CONNECT ? "addresses" : "paths",
               buf_string(&targets));
    if (pair)
        put_narrowed_rule(draft, rule, buf_string(&targets));
    buf_printf(&draft->summary, " This lifts %s for %s, and only on %s.", rule->id,
               pair ? draft->program : "every program", buf_string(&words));
    return true;
}

bool draft_propose(struct draft *draft, const struct rule *rule, enum scope scope)
{
    if (scope == SCOPE_LIST)
        return propose_list(draft, rule);
    if (scope == SCOPE_PAIR || scope == SCOPE_TARGET)
        return propose_target(draft, rule, scope == SCOPE_PAIR);
    if (scope == SCOPE_RULE) {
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
