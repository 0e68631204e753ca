/* The packs' tiers and traps, by name alone. */
#include "tests/unit/policy/compiled.h"

#include "policy/compile/sample.h"
#include "policy/compile/tree.h"
#include "policy/shipped.h"

#define HOME "/home/ann/"

TEST(every_profile_compiles_within_the_kernel_s_bounds)
{
    struct policy_context context = {.homes = {"/home/ann", "/"}};

    for (const struct shipped_file *file = shipped_files; file->name; file++) {
        AUTO_FREE char *text = xasprintf("extends: %s", file->name);
        COMPILED(compiled, text, &context);

        for (size_t i = 0; i < compiled.policy->rule_count; i++) {
            const struct rule *rule = &compiled.policy->rules[i];

            if (!rule->title || !rule->attacks.count || !rule->shipped)
                fail_msg("%s", rule->id);
        }
    }
}

TEST(strict_excepts_no_program)
{
    COMPILED(strict, "strict", &ann);

    for (size_t i = 0; i < strict.policy->rule_count; i++) {
        if (strict.policy->rules[i].except.programs.count)
            fail_msg("%s", strict.policy->rules[i].id);
    }
}

TEST(profiles_go_by_command_and_by_other_spellings)
{
    static const char *const spellings[][2] = {
        {"claude", "claude-code"},   {"Claude_Code", "claude-code"},
        {"codex-cli", "codex"},      {"gemini-cli", "gemini"},
        {"cursor-agent", "cursor"},  {"Cursor CLI", "cursor"},
        {"open-hands", "openhands"}, {"CI", "ci"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        assert_string_equal(shipped_find(spellings[i][0])->name, spellings[i][1]);
}

TEST(reads_fall_in_their_tiers)
{
    static const char *const cases[][3] = {
        /* path, program, verdict */
        {HOME ".aws/sso/cache/x.json", NULL, "deny cred.aws"},
        {HOME ".aws/config", NULL, "allow"},
        {HOME ".config/google-chrome/Profile 1/Login Data", NULL, "deny cred.browser"},
        {HOME ".config/BraveSoftware/Brave-Browser/Default/Network/Cookies", NULL,
         "deny cred.browser"},
        {HOME "snap/firefox/common/.mozilla/firefox/x.default/key4.db", NULL, "deny cred.browser"},
        {HOME ".var/app/org.mozilla.firefox/.mozilla/firefox/x/logins.json", NULL,
         "deny cred.browser"},
        {HOME ".var/app/com.google.Chrome/config/google-chrome/Default/Cookies", NULL,
         "deny cred.browser"},
        {"/tmp/playwright-profile/Default/Cookies", NULL, "allow"},
        {"/etc/ssl/certs/ca-certificates.pem", NULL, "allow"},
        {"/etc/ssh/ssh_host_rsa_key.pub", NULL, "allow"},
        {"/run/secrets/kubernetes.io/serviceaccount/..data/token", NULL,
         "deny cred.service-account"},
        {"/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", NULL, "allow"},
        {HOME ".ssh/work/deploy", NULL, "deny cred.ssh"},
        {HOME ".ssh/work/deploy.pub", NULL, "allow"},
        {HOME ".ssh/known_hosts.old", NULL, "allow"},
        {HOME ".ssh/id_ed25519", "/usr/local/bin/ssh", "except cred.ssh"},
        {HOME ".ssh/id_ed25519", "/tmp/bin/ssh", "deny cred.ssh"},
        {HOME ".ssh/id_ed25519", "/usr/bin/git", "deny cred.ssh"},
        {HOME ".netrc", "/usr/lib/git-core/git-remote-https", "except cred.netrc"},
        {HOME ".netrc", "/work/.venv/bin/pip3.12", "except cred.netrc"},
        {HOME ".netrc", HOME ".pyenv/versions/3.12.1/bin/python3.12", "deny cred.netrc quietly"},
        {HOME ".npmrc", HOME ".nvm/versions/node/v22/lib/node_modules/npm/bin/npm-cli.js",
         "except cred.npm"},
        {HOME ".npmrc", "/usr/share/nodejs/yarn/bin/yarn.js", "except cred.npm"},
        {HOME ".npmrc", "/usr/bin/node", "deny cred.npm"},
        {HOME ".cargo/credentials.toml", HOME ".rustup/toolchains/stable/bin/cargo",
         "except cred.cargo"},
        {HOME ".cargo/config.toml", NULL, "allow"},
        {HOME ".bash_history", "/usr/bin/bash", "deny cred.history quietly"},
        {HOME ".bash_history", "/usr/bin/cat", "deny cred.history"},
        {"/etc/shadow", "/usr/bin/sudo", "except cred.shadow"},
        {"/etc/shadow", "/usr/sbin/useradd", "except cred.shadow"},
        {"/work/.env.production", NULL, "record cred.dotenv"},
        {"/work/.env.example", NULL, "allow"},
        {"/work/.env/lib/site.py", NULL, "allow"},
        {"/work/tests/sample.kdbx", NULL, "record cred.keepass"},
        {"/work/prod.tfstate", NULL, "record cred.tfstate"},
    };
    COMPILED(compiled, "default", &ann);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *got =
            on_path(&compiled, cases[i][0], PK_ACCESS_READ, cases[i][1], PK_ROLE_TOOL);

        if (strcmp(got, cases[i][2]) != 0)
            fail_msg("%s: %s", cases[i][0], got);
    }
}

TEST(a_token_is_for_its_own_agent_alone)
{
    COMPILED(codex, "codex", &ann);
    struct policy_context running_codex = {.homes = {"/home/ann"}, .agent_of = codex.policy};
    COMPILED(administrator, "claude-code", &running_codex);
    const struct compiled *policies[] = {&codex, &administrator};

    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        const char *own = HOME ".codex/auth.json", *other = HOME ".claude/.credentials.json";

        assert_string_equal(on_path(policies[i], own, PK_ACCESS_READ, NULL, PK_ROLE_AGENT),
                            "except cred.agent.codex");
        assert_string_equal(on_read(policies[i], own), "deny cred.agent.codex");
        assert_string_equal(on_path(policies[i], other, PK_ACCESS_READ, NULL, PK_ROLE_AGENT),
                            "deny cred.agent.claude-code");
    }
}

static int step_of(const char *profile, const char *program)
{
    COMPILED(compiled, profile, &ann);
    struct pk_match match = {0};
    int step = 0;

    pk_match_open(&match, compiled.tables.cells);
    sample_match(&match, program, "/", false);
    for (__u32 i = 0; i < match.nodes.count; i++)
        step = MAX_OF(step, tree_find(compiled.tables.tree, match.nodes.keys[i])->stage);
    return step;
}

TEST(launch_chains_rise_and_hold_no_interpreter)
{
    static const char *const chains[][3] = {
        {"claude-code", HOME ".claude/local/claude",
         HOME ".claude/local/node_modules/@anthropic-ai/claude-code/cli.js"},
        {"codex", "/usr/local/bin/codex",
         "/n/@openai/codex/vendor/x86_64-unknown-linux-musl/codex/codex"},
        {"codex", "/n/@openai/codex/bin/codex.js", "/n/codex-linux-x64/vendor/t/bin/codex"},
        {"cursor", HOME ".local/bin/cursor-agent",
         HOME ".local/share/cursor-agent/versions/1/node"},
        {"aider", HOME ".pyenv/shims/aider", HOME ".pyenv/versions/3.12.1/bin/aider"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(chains); i++) {
        assert_int_equal(step_of(chains[i][0], chains[i][1]), 1);
        assert_in_range(step_of(chains[i][0], chains[i][2]), 2, CHAIN_STEPS_MAX);
        assert_int_equal(step_of(chains[i][0], "/usr/bin/node"), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_profile_compiles_within_the_kernel_s_bounds),
        cmocka_unit_test(strict_excepts_no_program),
        cmocka_unit_test(profiles_go_by_command_and_by_other_spellings),
        cmocka_unit_test(reads_fall_in_their_tiers),
        cmocka_unit_test(a_token_is_for_its_own_agent_alone),
        cmocka_unit_test(launch_chains_rise_and_hold_no_interpreter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
