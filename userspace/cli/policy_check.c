#include "base/json.h"
#include "base/mem.h"
#include "cli/command.h"
#include "cli/policy_setting.h"
#include "policy/compat.h"
#include "policy/eval/advice.h"
#include "policy/words.h"

struct check {
    const char *engine;
    bool list_rules;
    bool json;
};

/* Lists the standard packs that the policy lacks. Each is recognised by one of its rules. */
static void list_missing_packs(const struct policy *policy, struct buf *out)
{
    static const char *const packs[][2] = {{"cred.aws", "credentials"},
                                           {"net.metadata", "metadata"},
                                           {"sock.runtime", "sockets"},
                                           {"persist.shell", "persistence"}};

    for (size_t i = 0; i < ARRAY_SIZE(packs); i++) {
        if (!find_rule(policy, packs[i][0]))
            buf_printf(out, "%s%s", out->size ? ", " : "", packs[i][1]);
    }
}

static void print_compat(const struct policy *policy)
{
    AUTO_BUF struct buf partial = {0};

    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        const char *shortfall = compat_shortfall(rule);

        if (shortfall && (rule->shipped || rule->best_effort))
            buf_printf(&partial, "%s%s", partial.size ? ", " : "", rule->id);
        else if (shortfall)
            print_line("%s:%d:%d: note: the compat engine refuses rule '%s' without "
                       "'best_effort: true': %s",
                       rule->source, rule->line, rule->column, rule->id, shortfall);
    }
    if (partial.size)
        print_line("  compat holds these in part, or not at all: %s", buf_string(&partial));
}

static void print_text(const struct check *check, const struct policy *policy,
                       const struct warnings *warnings)
{
    size_t counts[PK_ACTION_DENY + 1] = {0};
    AUTO_BUF struct buf missing = {0};

    for (size_t i = 0; i < policy->rule_count; i++)
        counts[policy->rules[i].action]++;
    print_line("%s: ok, in %s", policy->name,
               policy->audit ? "audit mode, which denies nothing" : "enforce mode");
    print_line("  rules: %zu deny, %zu alert, %zu record, %zu off", counts[PK_ACTION_DENY],
               counts[PK_ACTION_ALERT], counts[PK_ACTION_RECORD], counts[PK_ACTION_OFF]);
    list_missing_packs(policy, &missing);
    if (missing.size)
        print_line("  without the shipped packs: %s", buf_string(&missing));
    if (policy->agent)
        print_line("  agent: %s", policy->agent);
    print_line("  hash: %s", policy->hash);
    if (!check->engine || strcmp(check->engine, "lsm") != 0)
        print_compat(policy);
    for (size_t i = 0; check->list_rules && i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];

        print_line("  %-26s %-6s %-13s %s:%d", rule->id, action_words[rule->action],
                   severity_words[rule->severity - 1], rule->source, rule->line);
    }
    for (size_t i = 0; i < warnings->count; i++) {
        const struct warning *warning = &warnings->items[i];

        print_line("%s:%d:%d: warning: %s", warning->place.source, warning->place.line,
                   warning->place.column, warning->text);
    }
}

static void put_place(struct buf *out, struct place place)
{
    json_put_string(out, "file", place.source);
    json_put_number(out, "line", (uint64_t)place.line);
    json_put_number(out, "column", (uint64_t)place.column);
}

static void put_rule(struct buf *out, const struct rule *rule)
{
    const char *shortfall = compat_shortfall(rule);
    bool refused = shortfall && !rule->shipped && !rule->best_effort;

    json_begin(out, NULL);
    json_put_string(out, "id", rule->id);
    json_put_string(out, "title", rule->title);
    json_put_string(out, "action", action_words[rule->action]);
    json_put_string(out, "severity", severity_words[rule->severity - 1]);
    json_put_string(out, "compat", refused ? "refused" : shortfall ? "partial" : "held");
    put_place(out, rule_place(rule));
    json_end(out);
}

static void print_json(const struct policy *policy, const struct warnings *warnings)
{
    AUTO_BUF struct buf out = {0};

    json_begin(&out, NULL);
    json_put_bool(&out, "ok", true);
    json_put_string(&out, "policy", policy->name);
    json_put_string(&out, "mode", policy->audit ? "audit" : "enforce");
    json_put_string(&out, "agent", policy->agent);
    json_put_string(&out, "hash", policy->hash);
    json_begin_list(&out, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        json_begin(&out, NULL);
        put_place(&out, warnings->items[i].place);
        json_put_string(&out, "message", warnings->items[i].text);
        json_end(&out);
    }
    json_end_list(&out);
    json_begin_list(&out, "rules");
    for (size_t i = 0; i < policy->rule_count; i++)
        put_rule(&out, &policy->rules[i]);
    json_end_list(&out);
    json_end(&out);
    puts(buf_string(&out));
}

static int refuse(const struct check *check, const struct error *error)
{
    AUTO_BUF struct buf out = {0};

    say("%s", error->message);
    if (check->json) {
        json_begin(&out, NULL);
        json_put_bool(&out, "ok", false);
        json_put_string(&out, "error", error->message);
        json_end(&out);
        puts(buf_string(&out));
    }
    return EXIT_PICKET_FAILED;
}

static int check_one(const struct check *check, const struct policy_selection *choice)
{
    CLEANUP(policy_setting_free) struct policy_setting setting = {0};
    CLEANUP(warnings_free) struct warnings warnings = {0};
    bool for_compat = check->engine && strcmp(check->engine, "compat") == 0;
    struct error error;

    if (policy_setting_load(choice, &setting, &error) < 0 ||
        (for_compat && policy_check_compat(setting.policy, &error) < 0))
        return refuse(check, &error);
    policy_advise(setting.policy, &setting.context, &setting.compiled, &warnings);
    if (check->json)
        print_json(setting.policy, &warnings);
    else
        print_text(check, setting.policy, &warnings);
    return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct policy_selection choice = {0};
    struct check check = {0};
    const struct cli_option options[] = {
        {"policy", "FILE", "the same as giving FILE", &choice.file},
        {"profile", "NAME", "check a shipped profile", &choice.profile},
        {"engine", "auto|lsm|compat", "with compat, fail on a rule that it would refuse",
         &check.engine},
        {"user", "NAME", "whose home ~ is (default: yours)", &choice.user},
        {"rules", NULL, "list every rule, and where it was last set", .flag = &check.list_rules},
        {"json", NULL, "print one JSON object for each policy", .flag = &check.json},
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);
    int status = 0;

    if (first == argc && !choice.file && !choice.profile)
        return cli_misuse(command, "give a policy file, or --profile NAME");
    if (choice.file || choice.profile)
        status = check_one(&check, &choice);
    choice.profile = NULL;
    for (int i = first; i < argc; i++) {
        choice.file = argv[i];
        if (check_one(&check, &choice) != 0)
            status = EXIT_PICKET_FAILED;
    }
    return status;
}

COMMAND(policy_check, "policy check", "[OPTION...] FILE...",
        "Check a policy, and warn about what it may not mean", run);
