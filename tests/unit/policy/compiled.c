#include "tests/unit/policy/compiled.h"

#include "policy/address.h"

const struct policy_context ann = {.seed = {7, 11}, .uid = 1000, .homes = {"/home/ann"}};

int load_files(const char *const *files, struct policy **out, struct error *error)
{
    AUTO_FREE struct policy_source *items = NULL;
    size_t count = 0;

    for (; *files; files += 2)
        *ARRAY_PUSH(items, count) =
            (struct policy_source){(char *)files[0], {(char *)files[1], strlen(files[1]), 0}};
    return policy_load_sources(&(struct policy_sources){items, count}, out, error);
}

static int compile(const char *text, const struct policy_context *context, struct compiled *out,
                   struct error *error)
{
    int r = strchr(text, ':')
                ? load_files((const char *[]){"/p.yaml", text, NULL}, &out->policy, error)
                : policy_load_profile(text, &out->policy, error);

    return r < 0 ? r : policy_compile(out->policy, context, &out->tables, error);
}

struct compiled compiled_from(const char *text, const struct policy_context *context)
{
    struct compiled compiled = {0};
    struct error error;

    if (compile(text, context, &compiled, &error) < 0)
        fail_msg("%s\nin: %.300s", error.message, text);
    compiled.judge = evaluator_new(&compiled.tables, compiled.policy && compiled.policy->audit);
    return compiled;
}

void compiled_free(struct compiled *compiled)
{
    evaluator_free_p(&compiled->judge);
    compiled_policy_free(&compiled->tables);
    policy_free(compiled->policy);
}

void assert_refused(const char *text, const char *wanted)
{
    CLEANUP(compiled_free) struct compiled compiled = {0};
    struct error error;

    if (compile(text, &ann, &compiled, &error) == 0)
        fail_msg("accepted: %.300s", text);
    if (!strstr(error.message, wanted))
        fail_msg("wanted '%s', got '%s'\nfor: %.300s", wanted, error.message, text);
}

static const char *describe(const struct compiled *compiled, struct eval_result eval_result)
{
    static const char *const outcomes[] = {"record", "except", "alert", "would-deny", "deny"};
    const struct rule *rule = policy_rule(compiled->policy, eval_result.verdict.rule);
    static char text[256];

    if (!eval_result.verdict.rank)
        return "allow";
    snprintf(text, sizeof(text), "%s %s%s", outcomes[eval_result.verdict.outcome],
             rule ? rule->id : "by a bound",
             eval_result.verdict.flags & PK_FLAG_QUIET ? " quietly" : "");
    return text;
}

const char *on_path(const struct compiled *compiled, const char *path, enum pk_access access,
                    const char *program, enum pk_role role)
{
    struct pk_question question = {evaluator_subject(compiled->judge, program, role),
                                   .access = access};

    return describe(compiled, evaluator_check_path(compiled->judge, question, path));
}

const char *on_read(const struct compiled *compiled, const char *path)
{
    return on_path(compiled, path, PK_ACCESS_READ, NULL, PK_ROLE_TOOL);
}

const char *on_connect(const struct compiled *compiled, const char *endpoint)
{
    struct range to;

    assert_int_equal(endpoint_parse(endpoint, &to, NULL), 0);
    return describe(compiled, evaluator_check_address(compiled->judge,
                                                      (struct pk_subject){.role = PK_ROLE_TOOL},
                                                      &to.address, to.port, false));
}
