/* Options for an agent inside a script. */
#include "tests/unit/unit.h"

#include "launcher/agent_script.h"

static const struct text options = {"-c\0it's\0", 8};
#define ADDED " '-c' 'it'\\''s'"

TEST(each_command_that_starts_the_agent_gets_them)
{
    static const char *const cases[][2] = {
        {"codex", "codex" ADDED},
        {"cd \"a; b\" && A=1 timeout 9 codex exec codex",
         "cd \"a; b\" && A=1 timeout 9 codex" ADDED " exec codex"},
        {"(codex a)|\"$HOME/bin/codex\";echo codex",
         "(codex" ADDED " a)|\"$HOME/bin/codex\"" ADDED ";echo codex"},
        {"exec npx @openai/codex@1 x", "exec npx @openai/codex@1" ADDED " x"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        AUTO_FREE char *script = agent_script_with_options(cases[i][0], "codex", options);

        assert_string_equal(script, cases[i][1]);
    }
}

TEST(text_in_quotes_is_left_alone)
{
    static const char *const cases[] = {
        "", "echo 'a; codex b'", "echo a\\; codex", "sh -c 'codex x'", "claude", "echo \""};

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
        assert_null(agent_script_with_options(cases[i], "codex", options));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_command_that_starts_the_agent_gets_them),
        cmocka_unit_test(text_in_quotes_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
