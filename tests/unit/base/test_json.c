#include "../unit.h"
#include "base/json.h"

TEST(commas_follow_from_the_nesting)
{
    AUTO_BUF struct buf out = {0};

    for (int line = 0; line < 2; line++) {
        json_begin(&out, NULL);
        json_put_number(&out, "n", UINT64_MAX);
        json_put_optional(&out, "absent", text_of(""));
        json_put_texts(&out, "l", (struct text){"{\0\0:", 4});
        json_put_string(&out, "s", NULL);
        json_end(&out);
        buf_putc(&out, '\n');
    }
    assert_string_equal(buf_string(&out),
                        "{\"n\":18446744073709551615,\"l\":[\"{\",\"\",\":\"],\"s\":null}\n"
                        "{\"n\":18446744073709551615,\"l\":[\"{\",\"\",\":\"],\"s\":null}\n");
}

TEST(hostile_bytes_stay_text)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \\x41", "caf\xc3\xa9 \\\\x41"},
        {"\033[2J\r\n\x7f", "\\u001b[2J\\u000d\\n\\u007f"},
        {"\xc2\x9b\xe2\x80\xae", "\\u009b\\u202e"},
        {"\xf3\xa0\x80\x81", "\\udb40\\udc01"},
        {"a\xff\xc3", "a\\ufffdff\\ufffdc3"},
        {"\xef\xbf\xbd", "\\ufffdef\\ufffdbf\\ufffdbd"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        AUTO_BUF struct buf out = {0};

        json_escape(&out, text_of(cases[i][0]));
        assert_string_equal(buf_string(&out), cases[i][1]);
    }
}

TEST(the_fast_path_misses_no_byte_at_any_place)
{
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < 16; at++) {
            AUTO_BUF struct buf out = {0};
            char text[] = "aaaaaaaaaaaaaaaa";
            bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';

            text[at] = (char)byte;
            json_escape(&out, (struct text){text, 16});
            assert_int_equal(out.size == 16, plain);
        }
    }
}

TEST(recovery_undoes_only_whole_marks)
{
    AUTO_BUF struct buf out = {0};

    json_recover(&out, text_of("a\xef\xbf\xbd"
                               "ff\xef\xbf\xbdzz\xef\xbf\xbd"
                               "4"));
    assert_string_equal(buf_string(&out), "a\xff\xef\xbf\xbdzz\xef\xbf\xbd"
                                          "4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commas_follow_from_the_nesting),
        cmocka_unit_test(hostile_bytes_stay_text),
        cmocka_unit_test(the_fast_path_misses_no_byte_at_any_place),
        cmocka_unit_test(recovery_undoes_only_whole_marks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
