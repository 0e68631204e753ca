#include "cli/explanation.h"

#include "base/json.h"
#include "forensics/report/display.h"
#include "policy/compat.h"
#include "policy/compile/tree.h"
#include "policy/words.h"

/* The effect of one rule on the access that was asked about. */
struct reason {
    const struct rule *rule;
    const struct tree_guard *guard;
    const char *effect;
    uint32_t rank;
};

struct reasons {
    struct reason items[2 * PK_SET_MAX];
    size_t count;
};

static const char *const headlines[] = {
    [PK_RECORDED] = "allow, and record",
    [PK_EXCEPTED] = "allow, by an exception",
    [PK_ALERTED] = "allow, and alert",
    [PK_WOULD_DENY] = "allow, in audit mode only",
    [PK_DENIED] = "deny",
};

static const struct tree_guard *find_guard(const struct pattern_tree *tree, uint64_t key)
{
    const struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&tree->nodes, &at));) {
        const struct tree_node *node = entry->value;

        for (size_t i = 0; i < node->guard_count; i++) {
            if (node->guards[i].key == key)
                return &node->guards[i];
        }
    }
    return NULL;
}

static const char *effect_of(const struct pk_guard *guard, const struct pk_question *question,
                             const struct pk_verdict *verdict)
{
    if (!(guard->access & question->access))
        return "covers another kind of access";
    if (!verdict->rank)
        return "excepts the session's own servers";
    if (verdict->outcome == PK_EXCEPTED)
        return guard->except_roles & question->subject.role ? "excepts this role"
                                                            : "excepts this program";
    if (guard->action == PK_ACTION_DENY)
        return guard->flags & PK_RULE_QUIET ? "denies, with no alert" : "denies";
    return guard->action == PK_ACTION_ALERT ? "alerts" : "records";
}

/* If several guards of one rule match, only the strictest is shown. */
static void add_reason(struct reasons *reasons, struct reason reason)
{
    size_t i = 0;

    while (i < reasons->count && reasons->items[i].rule != reason.rule)
        i++;
    if (i == reasons->count)
        reasons->count++;
    else if (reasons->items[i].rank >= reason.rank)
        return;
    reasons->items[i] = reason;
}

static int compare_reasons(const void *a, const void *b)
{
    const struct reason *first = a, *second = b;

    if (first->rank != second->rank)
        return first->rank > second->rank ? -1 : 1;
    return (first->rule->key < second->rule->key) - (first->rule->key > second->rule->key);
}

static void gather(const struct explanation *explanation, const struct policy_setting *setting,
                   struct reasons *out)
{
    const struct pk_set *sets[] = {&explanation->eval_result.guards,
                                   &explanation->eval_result.lifted};

    for (size_t lifted = 0; lifted < ARRAY_SIZE(sets); lifted++) {
        for (__u32 i = 0; i < sets[lifted]->count; i++) {
            const struct tree_guard *guard =
                find_guard(setting->compiled.tree, sets[lifted]->keys[i]);
            struct pk_verdict verdict = {0};

            if (!lifted)
                pk_evaluate_guard(setting->compiled.cells, guard->key, &explanation->question,
                                  &verdict);
            add_reason(out, (struct reason){
                                policy_rule(setting->policy, guard->guard.rule), guard,
                                lifted ? "leaves this one out"
                                       : effect_of(&guard->guard, &explanation->question, &verdict),
                                verdict.rank});
        }
    }
    qsort(out->items, out->count, sizeof(out->items[0]), compare_reasons);
}

static const char *role_of(const struct explanation *explanation)
{
    return role_words[explanation->question.subject.role == PK_ROLE_TOOL];
}

static void print_text(const struct explanation *explanation, const struct reasons *reasons,
                       const struct rule *decider)
{
    const struct pk_verdict *verdict = &explanation->eval_result.verdict;
    const char *shortfall = decider ? compat_shortfall(decider) : NULL;

    print_line("%s: %s %s%s%s%s", verdict->rank ? headlines[verdict->outcome] : "allow",
               explanation->access, explanation->target, decider ? " (" : "",
               decider ? decider->id : "", decider ? ")" : "");
    if (explanation->real)
        print_line("  which is %s", explanation->real);
    print_line("  as %s, in role %s",
               explanation->program ? explanation->program : "a program with no exception",
               role_of(explanation));
    for (size_t i = 0; i < reasons->count; i++) {
        const struct reason *reason = &reasons->items[i];
        const struct tree_guard *guard = reason->guard;

        print_line("  %s %s%s%s (%s:%d)", reason->rule->id, reason->effect,
                   guard->pattern ? ": " : "", guard->pattern ? guard->pattern : "",
                   guard->place.source, guard->place.line);
        if (guard->place.source != reason->rule->source)
            print_line("    changed at %s:%d", reason->rule->source, reason->rule->line);
    }
    if (!reasons->count && !verdict->rank)
        print_line("  no rule matches");
    for (size_t i = 0; i < explanation->notes.count; i++)
        print_line("  note: %s", explanation->notes.items[i]);
    if (shortfall && verdict->outcome == PK_DENIED &&
        !(explanation->question.access & (PK_ACCESS_READ | PK_ACCESS_CONNECT)))
        print_line("  note: the compat engine falls short: %s", shortfall);
}

static void put_reason(struct buf *out, const struct reason *reason)
{
    json_begin(out, NULL);
    json_put_string(out, "rule", reason->rule->id);
    json_put_string(out, "action", action_words[reason->rule->action]);
    json_put_string(out, "effect", reason->effect);
    json_put_string(out, "pattern", reason->guard->pattern);
    json_put_string(out, "file", reason->guard->place.source);
    json_put_number(out, "line", (uint64_t)reason->guard->place.line);
    json_end(out);
}

static void print_json(const struct explanation *explanation, const struct reasons *reasons,
                       const struct rule *decider)
{
    const struct pk_verdict *verdict = &explanation->eval_result.verdict;
    AUTO_BUF struct buf out = {0};

    json_begin(&out, NULL);
    json_put_string(&out, "verdict", verdict->outcome == PK_DENIED ? "deny" : "allow");
    json_put_string(&out, "outcome",
                    verdict->rank ? word_for(WORDS_OUTCOME, verdict->outcome) : "allowed");
    json_put_string(&out, "rule", decider ? decider->id : NULL);
    json_put_bool(&out, "quiet", verdict->flags & PK_FLAG_QUIET);
    json_put_string(&out, "kind", explanation->kind);
    json_put_string(&out, "access", explanation->access);
    json_put_string(&out, "target", explanation->target);
    json_put_optional(&out, "real_path", text_of(explanation->real));
    json_put_string(&out, "program", explanation->program);
    json_put_string(&out, "role", role_of(explanation));
    json_begin_list(&out, "matches");
    for (size_t i = 0; i < reasons->count; i++)
        put_reason(&out, &reasons->items[i]);
    json_end_list(&out);
    display_json_list(&out, "notes", &explanation->notes);
    json_end(&out);
    puts(buf_string(&out));
}

void explanation_print(const struct explanation *explanation, const struct policy_setting *setting,
                       bool json)
{
    const struct rule *decider =
        policy_rule(setting->policy, explanation->eval_result.verdict.rule);
    struct reasons reasons = {0};

    gather(explanation, setting, &reasons);
    (json ? print_json : print_text)(explanation, &reasons, decider);
}
