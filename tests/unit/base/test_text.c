#include "tests/unit/unit.h"

#include "base/mem.h"
#include "base/text.h"

TEST(escape_keeps_text_and_defuses_the_rest)
{
    static const char *const cases[][2] = {
        {"plain/päth 日本", "plain/päth 日本"},
        {"\033[2J\r\n", "\\x1b[2J\\x0d\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* CSI as one character */
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"}, /* right-to-left mark */
        {"\xc0\xaf", "\\xc0\\xaf"},          /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* surrogate */
        {"cut \xe6\x97", "cut \\xe6\\x97"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUF struct buf once = {0};
        AUTO_BUF struct buf twice = {0};

        text_escape(&once, cases[i][0], strlen(cases[i][0]));
        text_escape(&twice, once.data, once.size);
        assert_string_equal(buf_string(&once), cases[i][1]);
        assert_string_equal(buf_string(&twice), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(escape_keeps_text_and_defuses_the_rest)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
