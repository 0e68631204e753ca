/* The matcher's quick tests never hide a name that a pattern matches. */
#include "tests/unit/policy/compiled.h"

#include <fnmatch.h>

#include "policy/compile/tree.h"

#define LONGEST 5

/* The name with this number, from 1, among all that are made of a, b and c. */
static void spell(unsigned number, char name[LONGEST + 1])
{
    for (; number; number = (number - 1) / 3)
        *name++ = (char)('a' + (number - 1) % 3);
    *name = '\0';
}

/* Gives how many names the quick test let go. */
static unsigned check_pattern(const char *pattern)
{
    const unsigned names = 3 + 9 + 27 + 81 + 243;
    AUTO_FREE char *text = xasprintf(ONE_RULE("file: '**/%s', best_effort: true"), pattern);
    COMPILED(compiled, text, &ann);
    struct pk_match match = {0};
    unsigned passed = 0;
    char path[LONGEST + 4] = "/x/", *name = path + 3;

    pk_match_open(&match, compiled.tables.cells);
    for (unsigned number = 1; number <= names; number++) {
        spell(number, name);
        bool wanted = fnmatch(pattern, name, 0) == 0;

        /* Over the bytes of the last name, as in the kernel. */
        match.name.size = (__u32)strlen(name);
        memcpy(match.name.bytes, name, match.name.size);
        bool passes = pk_match_passes_by(&match, pk_anywhere_key());

        if ((wanted && passes) || wanted != (strcmp(on_read(&compiled, path), "deny t") == 0))
            fail_msg("%s on %s", pattern, name);
        passed += passes;
    }
    return passed;
}

TEST(every_short_wildcard_matches_as_fnmatch_does)
{
    static const char *const ends[] = {"", "a", "ab", "bca"};

    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        for (size_t k = !i; k < ARRAY_SIZE(ends); k++) {
            AUTO_FREE char *pattern = xasprintf("%s*%s", ends[i], ends[k]);
            unsigned passed = check_pattern(pattern);

            assert_true(passed > 200 || (i < 2 && k < 2));
        }
    }
}

TEST(only_the_name_itself_is_held_back)
{
    assert_int_equal(check_pattern("abc"), 362);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_short_wildcard_matches_as_fnmatch_does),
        cmocka_unit_test(only_the_name_itself_is_held_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
