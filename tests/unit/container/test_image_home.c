#include "../unit.h"

#include "base/mem.h"
#include "container/image_home.h"

TEST(a_uid_is_found_in_its_range)
{
    const char *map = "         0       1000          1\n         1     100000      65536\n";

    assert_int_equal(uid_in_namespace(map, 1000), 0);
    assert_int_equal(uid_in_namespace(map, 100999), 1000);
    assert_int_equal(uid_in_namespace(map, 165536), (uid_t)-1);
    assert_int_equal(uid_in_namespace("0 0 4294967295\n", 7), 7);
    assert_int_equal(uid_in_namespace("", 0), (uid_t)-1);
}

TEST(the_first_line_for_a_uid_gives_its_home)
{
    static const char *const cases[][2] = {
        {"a:x:70:7::/no:/bin/sh\nb:x:7:7::/yes:/bin/sh\nc:x:7:7::/later:\n", "/yes"},
        {"#b:x:7:7::/no\r\n\r\nb:x:7:7::/yes\r\n", "/yes"},
        {"\xef\xbb\xbf"
         "b:x:7:7::/yes",
         "/yes"},
        {"b:x:7:7::relative:\n", NULL},
        {"b:x:7\n", NULL},
        {"b:x:7x:7::/no\nb:x::7::/no\nb:x:4294967303:7::/no\n", NULL},
        {"", NULL},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *home = passwd_home(text_of(cases[i][0]), 7);

        assert_string_equal(home ?: "none", cases[i][1] ?: "none");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_uid_is_found_in_its_range),
        cmocka_unit_test(the_first_line_for_a_uid_gives_its_home),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
