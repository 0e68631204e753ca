/* How documents are laid over each other, and the hash of the result. */
#include "tests/unit/policy/compiled.h"

#define AUTO_POLICY CLEANUP(policy_free_p) struct policy *

TEST(a_policy_without_extends_has_the_default_rules)
{
    COMPILED(silent, "rules: [{id: t, file: /a}]", &ann);
    COMPILED(bare, "extends: []", &ann);

    assert_string_equal(on_read(&silent, "/home/ann/.aws/credentials"), "deny cred.aws");
    assert_string_equal(on_read(&bare, "/home/ann/.aws/credentials"), "allow");
    assert_int_equal(find_rule(bare.policy, "tamper.bpf")->action, PK_ACTION_DENY);
}

TEST(a_change_adds_to_a_rule_and_keeps_the_rest)
{
    COMPILED(compiled,
             "rules:\n"
             "- {id: net.metadata, connect: [127.0.0.9]}\n"
             "- {id: CRED.kube, action: alert}\n"
             "- {id: cred.aws, action: off}\n"
             "- {id: cred.ssh, except: {programs: [/opt/deploy]}}\n"
             "- {id: cred.git, except: {programs: []}}\n",
             &ann);
    const char *key = "/home/ann/.ssh/id_rsa";

    assert_string_equal(on_connect(&compiled, "127.0.0.9:80"), "deny net.metadata");
    assert_string_equal(on_connect(&compiled, "169.254.169.254:80"), "deny net.metadata");
    assert_string_equal(on_read(&compiled, "/home/ann/.kube/config"), "alert cred.kube");
    assert_string_equal(on_read(&compiled, "/home/ann/.aws/credentials"), "allow");
    assert_string_equal(on_path(&compiled, key, PK_ACCESS_READ, "/opt/deploy", PK_ROLE_TOOL),
                        "except cred.ssh");
    assert_string_equal(on_path(&compiled, key, PK_ACCESS_READ, "/usr/bin/ssh", PK_ROLE_TOOL),
                        "except cred.ssh");
    assert_string_equal(on_path(&compiled, "/home/ann/.git-credentials", PK_ACCESS_READ,
                                "/usr/bin/git", PK_ROLE_TOOL),
                        "deny cred.git");
    assert_string_equal(find_rule(compiled.policy, "cred.kube")->source, "/p.yaml");
    assert_int_equal(find_rule(compiled.policy, "cred.kube")->line, 3);
}

TEST(files_are_found_from_the_one_that_names_them)
{
    static const char *const files[] = {
        "/t/a/p.yaml", "extends: [../base.yaml, claude]\ndns: {allow: [], deny: []}",
        "/t/a/../base.yaml",
        "{mode: audit, rules: {id: cred.aws, action: off}, dns: {allow: a.org, deny: B.org.}}",
        NULL};
    AUTO_POLICY policy = NULL;

    assert_int_equal(load_files(files, &policy, NULL), 0);
    assert_true(policy->audit);
    assert_string_equal(policy->agent, "claude-code");
    /* The profile extends `default` too, which must not undo the first base. */
    assert_int_equal(find_rule(policy, "cred.aws")->action, PK_ACTION_OFF);
    assert_int_equal(policy->dns_allow.count, 0);
    assert_int_equal(policy->dns_deny.count, 1);
    assert_string_equal(policy->dns_deny.items[0].name, "b.org");
    assert_int_equal(policy->sources.count, 2);
}

TEST(bad_bases_are_refused)
{
    static const char *const cycle[] = {"/a.yaml", "extends: b.yaml", "/b.yaml",
                                        "\nextends: x/../a.yaml", NULL};
    AUTO_POLICY policy = NULL;
    struct error error;

    assert_true(load_files(cycle, &policy, &error) < 0);
    assert_non_null(strstr(error.message, "/b.yaml:2:10: extends makes a cycle"));
    assert_refused("extends: p.yaml", "cycle");
    assert_refused("extends: defualt", "did you mean 'default'?");
    assert_refused("extends: ~/base.yaml", "does not take ~");
    assert_refused("extends: /etc/passwd", "not among the files that were sent");
    assert_refused("tamper", "there is no profile");
}

TEST(turning_tunnels_off_leaves_an_allow_list_whole)
{
    COMPILED(open, "dns: {tunnel: off}", &ann);
    COMPILED(listed, "dns: {tunnel: off, default: deny}", &ann);

    assert_int_equal(find_rule(open.policy, "dns.tunnel.malformed")->action, PK_ACTION_OFF);
    assert_int_equal(find_rule(listed.policy, "dns.tunnel")->action, PK_ACTION_OFF);
    assert_int_equal(find_rule(listed.policy, "dns.tunnel.malformed")->action, PK_ACTION_DENY);
}

TEST(hash_and_image_follow_meaning_alone)
{
    static const char *const others[] = {
        "mode: audit",
        "rules: [{id: cred.aws, action: alert}]",
        "rules: [{id: cred.aws, file: /x}]",
        "rules: [{id: cred.aws, except: {paths: /x}}]",
        "rules: [{id: cred.aws, except: {roles: agent}}]",
        "rules: [{id: net.metadata, except: {ports: 80}}]",
        "dns: {allow: [a.org]}",
        "dns: {allow: ['*.a.org']}",
        "dns: {deny: [a.org]}",
        "egress: {allow: [a.org]}",
        "egress: {default: deny}",
        "default",
        "claude-code",
    };
    COMPILED(one, "rules: [{id: a, file: [/x/*.a, /x/*.bb]}, {id: b, file: /x/*.a}]", &ann);
    COMPILED(two, "# c\nrules: [{id: b, file: /x//*.a}, {file: '/x/*.{bb,a,a}', id: a}]", &ann);
    char hashes[ARRAY_SIZE(others)][sizeof(one.policy->hash)];

    assert_string_equal(one.policy->hash, two.policy->hash);
    assert_int_equal(one.tables.count, two.tables.count);
    assert_memory_equal(one.tables.cells, two.tables.cells,
                        one.tables.count * sizeof(union pk_cell));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        COMPILED(other, others[i], &ann);

        memcpy(hashes[i], other.policy->hash, sizeof(hashes[i]));
        for (size_t k = 0; k < i; k++)
            assert_string_not_equal(hashes[i], hashes[k]);
    }
}

TEST(compat_refuses_only_a_user_s_rule_that_it_cannot_hold)
{
    static const struct {
        const char *text;
        bool refused;
    } cases[] = {
        {"strict", false},
        {"rules: [{id: t, file: ['**/*.tfstate'], access: [read, exec]}]", false},
        {"rules: [{id: t, file: /a, access: delete}]", true},
        {"rules: [{id: t, file: /a, access: delete, best_effort: true}]", false},
        {"rules: [{id: t, file: /a, access: write, action: alert}]", false},
        {"rules: [{id: t, operation: bpf}]", true},
        {"rules: [{id: tamper.bpf, except: {programs: /usr/bin/runc}}]", false},
        {"rules: [{id: persist.shell, file: /a}]", true},
        {"rules: [{id: persist.git, action: deny}]", true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        COMPILED(compiled, cases[i].text, &ann);

        if ((policy_check_compat(compiled.policy, NULL) < 0) != cases[i].refused)
            fail_msg("%s", cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_policy_without_extends_has_the_default_rules),
        cmocka_unit_test(a_change_adds_to_a_rule_and_keeps_the_rest),
        cmocka_unit_test(files_are_found_from_the_one_that_names_them),
        cmocka_unit_test(bad_bases_are_refused),
        cmocka_unit_test(turning_tunnels_off_leaves_an_allow_list_whole),
        cmocka_unit_test(hash_and_image_follow_meaning_alone),
        cmocka_unit_test(compat_refuses_only_a_user_s_rule_that_it_cannot_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
