/* Which agent a command line starts. */
#include "tests/unit/unit.h"

#include "base/mem.h"
#include "policy/launchers.h"

/* A comma separates the arguments. */
static const char *profile_of(const char *line)
{
    AUTO_FREE char *arguments = xstrdup(line);

    for (char *comma = arguments; (comma = strchr(comma, ',')); comma++)
        *comma = '\0';
    return profile_for_arguments((struct text){arguments, strlen(line) + 1});
}

TEST(an_agent_is_found_behind_launchers)
{
    static const char *const cases[][2] = {
        {"/usr/local/bin/claude", "claude-code"},
        {"aider,--model,codex", "aider"},
        {"env,-u,X,A=1,timeout,-k,5,10m,codex,exec", "codex"},
        {"npx,-y,@anthropic-ai/claude-code@2.1.0,-p,ask gemini", "claude-code"},
        {"npx,opencode-ai@latest", "opencode"},
        {"npm,exec,--,@github/copilot", "copilot"},
        {"pnpm,dlx,@google/gemini-cli", "gemini"},
        {"uvx,--from,aider-chat,aider", "aider"},
        {"mise,x,node@22,--,codex", "codex"},
        {"node,/opt/bin/codex.js", "codex"},
        {"bash,-lc,cd ~/src/codex && exec 'claude' -p 'a b'", "claude-code"},
        {"sh,-c,while true; do A=1 timeout 60 gemini; done", "gemini"},
        {"sh,-c,cat task | codex exec", "codex"},
        {"srt,--settings,srt.json,claude", "claude-code"},
        {"srt,-c,claude -p x", "claude-code"},
        {"bwrap,--bind,/,/,--setenv,A,b,--,codex", "codex"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(profile_of(cases[i][0]), cases[i][1]);
}

TEST(a_command_that_only_mentions_an_agent_starts_none)
{
    static const char *const cases[] = {
        "",
        "strict",
        "node",
        "dir/",
        "@",
        "grep,claude,notes",
        "timeout,5,grep,claude,notes",
        "npm,install,@openai/codex",
        "sh,-c,cd ~/src/claude && npm ci",
        "sh,-c,echo codex; cat ~/.codex/auth.json",
        "make,claude",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(profile_of(cases[i]), "default");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_agent_is_found_behind_launchers),
        cmocka_unit_test(a_command_that_only_mentions_an_agent_starts_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
