/* What a policy's patterns, addresses and keys mean, and what is refused. */
#include "tests/unit/policy/compiled.h"

TEST(patterns_match_what_they_say)
{
    static const char *const cases[][3] = {
        /* pattern, a path that it covers, one that it does not */
        {"/a/b", "/a/b", "/a/bc"},
        {"/a/b", "/a/b/c/d", "/a"},
        {"/a//./b/", "/a/b/c", "/x/a/b"},
        {"~/k/**", "/home/ann/k", "/home/bob/k"},
        {"$HOME/k", "/home/ann/k", "/k"},
        {"${HOME}/{k,l}", "/home/ann/l", "/home/ann/m"},
        {"/a/*", "/a/.hidden", "/a/b/c"},
        {"/a/*/", "/a/b/c", "/a"},
        {"/a/*/key", "/a/b/key", "/a/b/c/key"},
        {"/a/id_*_x", "/a/id__x", "/a/id_x"},
        {"/a/**/**/*.pem", "/a/c.pem", "/b/c.pem"},
        {"**/b/**/c", "/a/b/x/b/y/c", "/c/b"},
        {"/**/x", "/x", "/y"},
        {"/a/{b,c{1,2}}.k", "/a/c2.k", "/a/c.k"},
        {"/a/\\[id\\]\\?\\*\\{\\$x", "/a/[id]?*{$x", "/a/[id]?a{$x"},
        {"/a/b c/é", "/a/b c/é", "/a/B c/é"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf(ONE_RULE("file: '%s'"), cases[i][0]);
        COMPILED(compiled, text, &ann);

        if (strcmp(on_read(&compiled, cases[i][1]), "deny t") != 0 ||
            strcmp(on_read(&compiled, cases[i][2]), "allow") != 0)
            fail_msg("%s", cases[i][0]);
    }
}

TEST(a_pattern_that_cannot_be_enforced_is_refused)
{
    static const char *const cases[][2] = {
        {"secrets/key", "\"**/secrets/key\""},
        {"./x", "\"**/x\""},
        {"*.pem", "\"**/*.pem\""},
        {"~bob/.aws", "another user's home"},
        {"!/a", "except.paths"},
        {"@name", "under 'socket'"},
        {"/a/../b", "'..'"},
        {"/a/b?", "use * or {a,b}"},
        {"/a/[bc]", "use * or {a,b}"},
        {"/a/*b*", "two *"},
        {"/a/**.pem", "stands alone"},
        {"/a/{b", "without its pair"},
        {"/a/{b}", "no comma"},
        {"/a/{b, c}", "space after a comma"},
        {"/a\\b", "backslash"},
        {"/a\\", "backslash"},
        {"/a ", "ends in a space"},
        {"/a, /b", "looks like several"},
        {"$CODEX_HOM/x", "did you mean $CODEX_HOME?"},
        {"$PWD/x", "does not read"},
        {"/run/user/$UID/x", "variable after its start"},
        {"/run/user/${UID}/x", "variable after its start"},
        {"/proc/self/environ", "/proc/*/"},
        {"/dev/kvm", "device"},
        {"{,}", "names nothing"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf(ONE_RULE("file: '%s'"), cases[i][0]);

        assert_refused(text, "/p.yaml:2:23: ");
        assert_refused(text, cases[i][1]);
    }
}

TEST(a_name_has_at_most_255_bytes)
{
    AUTO_FREE char *longest = xasprintf("/%0255d", 0);
    AUTO_FREE char *fits = xasprintf(ONE_RULE("file: %s"), longest);
    AUTO_FREE char *too_long = xasprintf(ONE_RULE("file: %s0"), longest);
    COMPILED(compiled, fits, &ann);

    assert_string_equal(on_read(&compiled, longest), "deny t");
    assert_refused(too_long, "longer than 255 bytes");
}

TEST(homes_and_variables_are_plain_paths)
{
    char *environment[] = {"CODEX_HOME=/srv/{c}", "KUBECONFIG=/k/a:relative::/dev/null:~/kc",
                           "GNUPGHOME=/home/ann", "DOCKER_CONFIG=", NULL};
    struct policy_context context = {.homes = {"/h/*/", "/home/x/../ann"},
                                     .environment = environment};
    COMPILED(compiled,
             ONE_RULE("file: [~/k, $CODEX_HOME/a, $KUBECONFIG, $GNUPGHOME, $DOCKER_CONFIG/d]"),
             &context);

    assert_string_equal(on_read(&compiled, "/h/*/k"), "deny t");
    assert_string_equal(on_read(&compiled, "/h/other/k"), "allow");
    assert_string_equal(on_read(&compiled, "/home/ann/k"), "deny t");
    assert_string_equal(on_read(&compiled, "/srv/{c}/a"), "deny t");
    assert_string_equal(on_read(&compiled, "/home/ann/.codex/a"), "deny t");
    assert_string_equal(on_read(&compiled, "/k/a"), "deny t");
    assert_string_equal(on_read(&compiled, "/home/ann/kc"), "deny t");
    assert_string_equal(on_read(&compiled, "/dev/null"), "allow");
    assert_string_equal(on_read(&compiled, "/d"), "allow");
    assert_string_equal(on_read(&compiled, "/home/ann/notes"), "allow");
}

TEST(addresses_match_what_they_say)
{
    static const char *const cases[][3] = {
        {"10.0.0.1", "[::ffff:10.0.0.1]:1", "10.0.0.2:1"},
        {"::ffff:10.0.0.1", "10.0.0.1:80", "[::10.0.0.1]:80"},
        {"[::FFFF:10.2.0.0/112]:80", "10.2.9.9:80", "10.3.0.0:80"},
        {"10.2.0.0/15:5432", "10.3.255.255:5432", "10.2.0.1:5433"},
        {"0.0.0.0/0", "8.8.8.8:1", "[2001:db8::1]:1"},
        {"[fd00::/8]:5432", "[fdff::1]:5432", "[fe00::1]:5432"},
        {"[fd00::]/65", "[fd00::7fff:0:0:1]:1", "[fd00::8000:0:0:1]:1"},
        {"*:8000-8002", "[2001:db8::1]:8002", "1.1.1.1:8003"},
        {"10.0.0.1:*", "10.0.0.1:65535", "10.0.0.0:1"},
        {"localhost:5432", "[::1]:5432", "10.0.0.1:5432"},
        {"127.0.0.1:80", "0.0.0.0:80", "127.0.0.2:80"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = xasprintf(ONE_RULE("connect: '%s'"), cases[i][0]);
        COMPILED(compiled, text, &ann);

        if (strcmp(on_connect(&compiled, cases[i][1]), "deny t") != 0 ||
            strcmp(on_connect(&compiled, cases[i][2]), "allow") != 0)
            fail_msg("%s", cases[i][0]);
    }
}

TEST(bad_addresses_and_names_are_refused)
{
    static const char *const cases[][2] = {
        {ONE_RULE("connect: 10.0.0.256"), "0 to 255"},
        {ONE_RULE("connect: 010.0.0.1"), "leading zero"},
        {ONE_RULE("connect: '10.0.*.*'"), "10.0.0.0/8"},
        {ONE_RULE("connect: 10.2.0.1/16"), "did you mean 10.2.0.0/16?"},
        {ONE_RULE("connect: 10.0.0.0/33"), "0 to 32"},
        {ONE_RULE("connect: '10.0.0.1:0'"), "1 to 65535"},
        {ONE_RULE("connect: '10.0.0.1:65536'"), "1 to 65535"},
        {ONE_RULE("connect: '10.0.0.1:'"), "1 to 65535"},
        {ONE_RULE("connect: '10.0.0.1:9-1'"), "1 to 65535"},
        {ONE_RULE("connect: '*:1-60000'"), "at most 4096 ports"},
        {ONE_RULE("connect: 'fd00::/8:443'"), "[fd00::/8]:443"},
        {ONE_RULE("connect: '[fd00::1'"), "[fd00::1]:443"},
        {ONE_RULE("connect: 'fe80::1%eth0'"), "zone"},
        {ONE_RULE("connect: '0.0.0.0:80'"), "no packet goes there"},
        {ONE_RULE("connect: '::/0'"), "also holds every IPv4 address"},
        {ONE_RULE("connect: 'db.example.com:5432'"), "dns.deny or egress.allow"},
        {"egress: {allow: ['https://pypi.org']}", "not a URL"},
        {"egress: {allow: ['pypi.org:https']}", "1 to 65535"},
        {"egress: {allow: [10.0.0.300]}", "0 to 255"},
        {"dns: {allow: ['pypi.org:443']}", "no port"},
        {"dns: {allow: [10.0.0.1]}", "an address belongs"},
        {"dns: {allow: [.pypi.org]}", "\"*.pypi.org\""},
        {"dns: {deny: ['a*.b.org']}", "whole first label"},
        {"dns: {deny: [a..org]}", "1 to 63 bytes"},
        {"dns: {deny: [bücher.de]}", "xn--"},
        {"dns: {deny: ['*']}", "'default' key"},
    };
    COMPILED(both, ONE_RULE("connect: ['::/0', 0.0.0.0/0]"), &ann);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    assert_string_equal(on_connect(&both, "[2001:db8::1]:1"), "deny t");
}

TEST(bad_keys_and_rules_that_cannot_apply_are_refused)
{
    static const char *const cases[][2] = {
        {"# nothing: here", "is empty"},
        {"- a: 1", "must be a map"},
        {"version: 2", "version 1, not '2'"},
        {"rule: []", "1:1: unknown key 'rule' in a policy; did you mean 'rules'?"},
        {"mode: adit", "1:7: mode cannot be 'adit'; did you mean 'audit'?"},
        {"mode:", "mode has no value"},
        {"dns: {tunel: deny}", "did you mean 'tunnel'?"},
        {"egress: {min_ttl: -1}", "whole number from 0 to 86400"},
        {"rules: [{file: /a}]", "needs an 'id'"},
        {"rules: [{id: cred.kubee, action: off}]", "did you mean 'cred.kube'?"},
        {"rules: [{id: a, file: /a}, {id: A, file: /b}]", "duplicate rule id"},
        {"rules: [{id: 'a b', file: /a}]", "letters, digits"},
        {"dns: {tunnel: deny}\nrules: [{id: dns.tunnel, action: off}]", "contradicts"},
        {"agent: {chain: [[/a]]}", "needs a 'name'"},
        {"agent: {name: a, chain: [[/a], [/a]]}", "two steps"},
        {ONE_RULE("file: []"), "a new one needs"},
        {ONE_RULE("file: [~]"), "write \"~\""},
        {ONE_RULE("file: /a, action: allow"), "no rule allows"},
        {ONE_RULE("file: /a, access: []"), "never apply"},
        {ONE_RULE("file: /a, except: {roles: [agent, tool]}"), "never apply"},
        {ONE_RULE("file: /a, except: {program: /b}"), "did you mean 'programs'?"},
        {ONE_RULE("file: /a, except: {programs: [git]}"), "/usr/bin/git"},
        {ONE_RULE("file: /a, except: {ports: [53]}"), "only to a rule with 'connect'"},
        {ONE_RULE("file: /a, attack: 1552"), "T1552.001"},
        {ONE_RULE("socket: /a, access: [write]"), "only to a rule with 'file'"},
        {ONE_RULE("connect: 10.0.0.1, except: {paths: [/a]}"), "only to a rule with 'file'"},
        {ONE_RULE("operation: bfp"), "did you mean 'bpf'?"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

TEST(the_strictest_rule_that_does_not_except_the_case_wins)
{
    COMPILED(compiled,
             "extends: none\nRULES:\n"
             "- {id: wide, file: /a, Action: ALERT}\n"
             "- {id: narrow, file: /a/b, access: [read, exec],\n"
             "   except: {paths: [/a/b/open], programs: [/bin/ok], roles: [agent]},\n"
             "   quiet_for: /bin/sh}\n",
             &ann);

    assert_string_equal(on_read(&compiled, "/a/b/c"), "deny narrow");
    assert_string_equal(on_read(&compiled, "/a/b/open/c"), "alert wide");
    assert_string_equal(on_path(&compiled, "/a/b", PK_ACCESS_READ, "/bin/ok", PK_ROLE_TOOL),
                        "alert wide");
    assert_string_equal(on_path(&compiled, "/a/b", PK_ACCESS_READ, "/bin/ok/x", PK_ROLE_TOOL),
                        "deny narrow");
    assert_string_equal(on_path(&compiled, "/a/b", PK_ACCESS_READ, NULL, PK_ROLE_AGENT),
                        "alert wide");
    assert_string_equal(on_path(&compiled, "/a/b", PK_ACCESS_READ, "/bin/sh", PK_ROLE_TOOL),
                        "deny narrow quietly");
    assert_string_equal(on_path(&compiled, "/a/b", PK_ACCESS_WRITE, NULL, PK_ROLE_TOOL), "allow");
}

TEST(an_abstract_name_is_one_component)
{
    COMPILED(compiled, ONE_RULE("socket: ['@/shim/*.sock', '@plain']"), &ann);

    assert_string_equal(
        on_path(&compiled, "@/shim/a/b.sock", PK_ACCESS_CONNECT, NULL, PK_ROLE_TOOL), "deny t");
    assert_string_equal(on_path(&compiled, "@plain", PK_ACCESS_CONNECT, NULL, PK_ROLE_TOOL),
                        "deny t");
    assert_string_equal(on_path(&compiled, "@plain/x", PK_ACCESS_CONNECT, NULL, PK_ROLE_TOOL),
                        "allow");
    assert_string_equal(on_path(&compiled, "/plain", PK_ACCESS_CONNECT, NULL, PK_ROLE_TOOL),
                        "allow");
}

TEST(an_allowed_range_opens_no_guarded_address)
{
    COMPILED(compiled, "egress: {default: deny, allow: [169.254.0.0/16, '10.0.0.0/8:443']}", &ann);

    assert_string_equal(on_connect(&compiled, "10.1.1.1:443"), "allow");
    assert_string_equal(on_connect(&compiled, "10.1.1.1:80"), "deny net.egress");
    assert_string_equal(on_connect(&compiled, "127.0.0.1:80"), "allow");
    assert_string_equal(on_connect(&compiled, "169.254.169.254:80"), "deny net.metadata");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_what_they_say),
        cmocka_unit_test(a_pattern_that_cannot_be_enforced_is_refused),
        cmocka_unit_test(a_name_has_at_most_255_bytes),
        cmocka_unit_test(homes_and_variables_are_plain_paths),
        cmocka_unit_test(addresses_match_what_they_say),
        cmocka_unit_test(bad_addresses_and_names_are_refused),
        cmocka_unit_test(bad_keys_and_rules_that_cannot_apply_are_refused),
        cmocka_unit_test(the_strictest_rule_that_does_not_except_the_case_wins),
        cmocka_unit_test(an_abstract_name_is_one_component),
        cmocka_unit_test(an_allowed_range_opens_no_guarded_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
