#include "tests/unit/policy/compiled.h"

#include "base/worker.h"
#include "policy/compile/jobs.h"

struct outcome {
    int calls;
    int result;
    struct error error;
    struct policy *policy;
    struct compiled_policy compiled;
};

#define OUTCOME(name) CLEANUP(outcome_free) struct outcome name = {0}

static void outcome_free(struct outcome *outcome)
{
    policy_free(outcome->policy);
    compiled_policy_free(&outcome->compiled);
}

static void loaded(void *context, int result, struct policy *policy, const struct error *error)
{
    struct outcome *outcome = context;

    *outcome = (struct outcome){outcome->calls + 1, result, *error, .policy = policy};
}

static void compiled(void *context, int result, struct compiled_policy policy,
                     const struct error *error)
{
    struct outcome *outcome = context;

    *outcome = (struct outcome){outcome->calls + 1, result, *error, .compiled = policy};
}

static struct policy_job *start_load(struct text text, struct outcome *out)
{
    struct policy_source file = {"/p.yaml", {(char *)text.data, text.size, 0}};
    struct policy_load_request request = {.sources = &(struct policy_sources){&file, 1},
                                          .uid = 1000};

    return policy_load_start(&request, loaded, out);
}

TEST(a_worker_loads_a_file)
{
    static const char text[] = ONE_RULE("file: /secret");
    static const char utf16[] = "\xff\xfem\0o\0d\0e\0:\0 \0a\0u\0d\0i\0t\0";
    COMPILED(file, text, &ann);
    OUTCOME(from_file);
    OUTCOME(from_utf16);

    policy_job_wait(start_load(text_of(text), &from_file));
    assert_int_equal(from_file.result, 0);
    assert_string_equal(from_file.policy->hash, file.policy->hash);
    assert_int_equal(from_file.policy->sources.items[0].text.size, strlen(text));
    policy_job_wait(start_load((struct text){utf16, sizeof(utf16) - 1}, &from_utf16));
    assert_int_equal(from_utf16.result, 0);
    assert_true(from_utf16.policy->audit);
}

TEST(a_refusal_keeps_its_place)
{
    OUTCOME(typo);

    policy_job_wait(start_load(text_of("version: 1\nrulez: []"), &typo));
    assert_int_equal(typo.result, -EINVAL);
    assert_null(typo.policy);
    assert_true(starts_with(typo.error.message, "/p.yaml:2:1: unknown key 'rulez'"));
}

TEST(a_worker_compiles_the_same_bytes)
{
    COMPILED(agent, "claude-code", &ann);
    struct policy_context context = {.seed = {3, 5},
                                     .uid = 1234,
                                     .homes = {"/home/ann", NULL, "/app"},
                                     .every_home = true,
                                     .environment = (char *[]){"KUBECONFIG=/a:/b", NULL},
                                     .agent_of = agent.policy,
                                     .own_files = (char *[]){"/etc/picket", NULL},
                                     .own_secrets = (char *[]){"/var/lib/picket", NULL}};
    COMPILED(wanted, "default", &context);
    OUTCOME(got);

    policy_job_wait(policy_compile_start(wanted.policy, &context, 1234, compiled, &got));
    assert_int_equal(got.result, 0);
    assert_int_equal(got.compiled.count, wanted.tables.count);
    assert_memory_equal(got.compiled.cells, wanted.tables.cells,
                        wanted.tables.count * sizeof(union pk_cell));
}

TEST(a_failed_compile_keeps_its_place)
{
    OUTCOME(source);
    OUTCOME(got);

    policy_job_wait(start_load(text_of("agent: {name: a, chain: [/bin/a, /bin/a]}"), &source));
    assert_int_equal(source.result, 0);
    policy_job_wait(policy_compile_start(source.policy, &ann, 1000, compiled, &got));
    assert_int_equal(got.result, -EINVAL);
    assert_null(got.compiled.cells);
    assert_true(starts_with(got.error.message, "/p.yaml:1:34: '/bin/a' is in two steps"));
}

TEST(a_cancelled_job_never_answers)
{
    OUTCOME(cancelled);
    OUTCOME(later);

    policy_job_cancel(start_load(text_of("version: 1"), &cancelled));
    policy_job_wait(start_load(text_of("version: 1"), &later));
    workers_serve();
    assert_int_equal(later.calls, 1);
    assert_int_equal(cancelled.calls, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_loads_a_file),
        cmocka_unit_test(a_refusal_keeps_its_place),
        cmocka_unit_test(a_worker_compiles_the_same_bytes),
        cmocka_unit_test(a_failed_compile_keeps_its_place),
        cmocka_unit_test(a_cancelled_job_never_answers),
    };

    worker_intercept(argc, argv);
    atexit(workers_stop);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
