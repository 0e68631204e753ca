/* Which rules a grant may lift. */
#include "tests/unit/policy/compiled.h"

#include "policy/presets.h"

/* Reads a path as a tool whose session has grants, which give `lift` for that path. */
static struct pk_verdict read_with(struct compiled *compiled, const char *path, struct pk_lift lift)
{
    struct pk_question question = {
        .subject.role = PK_ROLE_TOOL, .access = PK_ACCESS_READ, .grants = 1, .lift = lift};

    return evaluator_check_path(compiled->judge, question, path).verdict;
}

TEST(a_grant_lifts_only_its_access_and_the_rules_that_its_maker_may_lift)
{
    COMPILED(compiled,
             "extends: none\nrules:\n- {id: cred.a, file: [/a, /b, /c], severity: critical}\n"
             "- {id: b, file: /b, grantable: false}\n- {id: Tamper.c, file: /c}\n",
             &ann);
    const struct pk_lift writing = {{[1] = 7}}, by_user = {{7}};
    const struct pk_lift by_root = {{7, [PK_ACCESS_BITS] = 7}};

    assert_int_equal(read_with(&compiled, "/a", writing).outcome, PK_DENIED);
    assert_int_equal(read_with(&compiled, "/a", by_user).outcome, PK_RECORDED);
    assert_int_equal(read_with(&compiled, "/a", by_user).grant, 7);
    assert_true(read_with(&compiled, "/a", by_user).exposes);
    assert_int_equal(read_with(&compiled, "/b", writing).locks, PK_RULE_ROOT_GRANTS);
    assert_int_equal(read_with(&compiled, "/b", by_user).outcome, PK_DENIED);
    assert_int_equal(read_with(&compiled, "/b", by_root).outcome, PK_RECORDED);
    assert_int_equal(read_with(&compiled, "/c", by_root).outcome, PK_DENIED);
}

TEST(grantable_is_part_of_a_policys_meaning)
{
    COMPILED(plain, ONE_RULE("file: /a"), &ann);
    COMPILED(locked, ONE_RULE("file: /a, grantable: false"), &ann);

    assert_string_not_equal(plain.policy->hash, locked.policy->hash);
    assert_refused("extends: default\nrules: [{id: tamper.bpf, grantable: true}]\n",
                   "no grant lifts a tamper rule");
}

TEST(presets_name_shipped_rules_that_deny_and_can_be_lifted)
{
    COMPILED(compiled, "default", &ann);

    for (const struct preset *preset = presets; preset->name; preset++) {
        for (const char *const *id = preset->rules; *id; id++) {
            const struct rule *rule = policy_rule(compiled.policy, pk_rule_key(*id));

            assert_non_null(rule);
            assert_int_equal(rule->action, PK_ACTION_DENY);
            assert_int_equal(rule_locks(rule), 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_lifts_only_its_access_and_the_rules_that_its_maker_may_lift),
        cmocka_unit_test(grantable_is_part_of_a_policys_meaning),
        cmocka_unit_test(presets_name_shipped_rules_that_deny_and_can_be_lifted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
