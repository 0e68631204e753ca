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

static void assert_quoted_as_byte_by_byte(size_t size, size_t at, char byte)
{
    AUTO_FREE char *text = malloc(size);
    AUTO_BUF struct buf whole = {0}, expected = {0};

    buf_putc(&expected, '"');
    for (size_t i = 0; i < size; i++) {
        text[i] = (char)(i == at ? byte : 'a' + (int)i % 26);
        json_escape(&expected, (struct text){text + i, 1});
    }
    buf_putc(&expected, '"');
    json_quote(&whole, (struct text){text, size});
    assert_string_equal(buf_string(&whole), buf_string(&expected));
    assert_int_equal(whole.size == size + 2,
                     byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\');
}

TEST(the_fast_path_misses_no_byte_at_any_place)
{
    for (int byte = 0; byte < 256; byte++) {
        for (size_t size = 1; size <= 34; size++) {
            for (size_t at = 0; at < size; at++)
                assert_quoted_as_byte_by_byte(size, at, (char)byte);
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

TEST(numbers_of_every_length_are_exact)
{
    for (uint64_t power = 1, digits = 1; digits <= 20; digits++, power *= 10) {
        for (uint64_t number = power - 1; number < power + 100; number++) {
            AUTO_BUF struct buf out = {0}, expected = {0};

            json_digits(&out, number);
            buf_printf(&expected, "%llu", (unsigned long long)number);
            assert_string_equal(buf_string(&out), buf_string(&expected));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commas_follow_from_the_nesting),
        cmocka_unit_test(hostile_bytes_stay_text),
        cmocka_unit_test(the_fast_path_misses_no_byte_at_any_place),
        cmocka_unit_test(recovery_undoes_only_whole_marks),
        cmocka_unit_test(numbers_of_every_length_are_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
