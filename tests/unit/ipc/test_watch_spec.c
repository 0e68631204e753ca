#include "../unit.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "base/strings.h"
#include "ipc/watch_spec.h"
#include "logic/glob.h"

struct given {
    const char *cgroup, *children, *except;
    bool per_child;
};

static int patterns_of(struct given given, struct strings *out, struct error *error)
{
    AUTO_BUF struct buf spec = {0};
    struct message view;

    message_begin(&spec, MESSAGE_WATCH);
    message_put_string(&spec, TAG_CGROUP, given.cgroup);
    message_put_string(&spec, TAG_CHILDREN, given.children);
    message_put_string(&spec, TAG_EXCEPT, given.except);
    message_put_number(&spec, TAG_PER_CHILD, given.per_child);
    view = message_view(&spec);
    return watch_patterns(&view, out, error);
}

TEST(a_watch_becomes_patterns_from_the_root)
{
    static const struct {
        struct given given;
        const char *patterns;
    } cases[] = {
        {{.cgroup = "/a.slice/b\\x2dc.service"}, " /a.slice/b\\x2dc.service"},
        {{.cgroup = "/sys/fs/cgroup//a/./b/"}, " /a/b"},
        {{.cgroup = "/sys/fs/cgroup/unified/a"}, " /a"},
        {{.cgroup = "/sys/fs/cgroups"}, " /sys/fs/cgroups"},
        {{.cgroup = "/docker", .per_child = true}, " /docker/* /docker"},
        {{.cgroup = "/sys/fs/cgroup", .per_child = true}, " /*"},
        {{.cgroup = "/a", .children = "b-*/c/", .except = "b-x"}, " !/a/b-x /a/b-*/c"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(strings_free) struct strings patterns = {0};
        AUTO_BUF struct buf joined = {0};

        assert_int_equal(patterns_of(cases[i].given, &patterns, NULL), 0);
        for (size_t k = 0; k < patterns.count; k++)
            buf_printf(&joined, " %s", patterns.items[k]);
        assert_string_equal(buf_string(&joined), cases[i].patterns);
    }
}

TEST(what_would_match_nothing_or_everything_is_refused)
{
    AUTO_FREE char *long_name = xasprintf("/%0495d", 0);
    const struct {
        struct given given;
        const char *cause;
    } cases[] = {
        {{.cgroup = NULL}, "not a cgroup's path"},
        {{.cgroup = "/"}, "whole machine"},
        {{.cgroup = "/a/.."}, "'..'"},
        {{.cgroup = "/a/b?"}, "only wildcard"},
        {{.cgroup = "/a", .children = "{b,c}"}, "only wildcard"},
        {{.cgroup = "/a", .children = ""}, "names nothing"},
        {{.cgroup = "/a", .except = "."}, "names nothing"},
        {{.cgroup = "/a", .except = "/a/b"}, "relative"},
        {{.cgroup = "/1/2/3/4/5/6/7/8/9/a/b/c/d/e/f/g", .per_child = true}, "16 names"},
        {{.cgroup = long_name}, "495 bytes"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(strings_free) struct strings patterns = {0};
        struct error error = {""};

        if (patterns_of(cases[i].given, &patterns, &error) >= 0 ||
            !strstr(error.message, cases[i].cause))
            fail_msg("case %zu gave '%s'", i, error.message);
    }
}

TEST(a_watch_covers_what_is_below_a_match_and_not_below_an_exception)
{
    CLEANUP(strings_free) struct strings patterns = {0};

    patterns_of((struct given){"/m", "libpod-*.scope", "libpod-conmon-*", false}, &patterns, NULL);
    assert_true(watch_covers(&patterns, "/m/libpod-1.scope"));
    assert_true(watch_covers(&patterns, "/m/libpod-1.scope/container"));
    assert_false(watch_covers(&patterns, "/m/libpod-conmon-1.scope/x"));
    assert_false(watch_covers(&patterns, "/m/libpod-1/x.scope"));
    assert_false(watch_covers(&patterns, "/m"));
}

/* The digits of `number` in base `letters`, with no zero, so that every length comes up. */
static char *spell(char *out, unsigned number, const char *letters)
{
    size_t size = 0, base = strlen(letters);

    for (; number; number = (number - 1) / base)
        out[size++] = letters[(number - 1) % base];
    out[size] = '\0';
    return out;
}

TEST(the_kernels_wildcard_agrees_with_fnmatch)
{
    char pattern[8], name[8];

    for (unsigned p = 0; p < 1093; p++) {
        for (unsigned n = 0; n < 127; n++) {
            bool expected = fnmatch(spell(pattern, p, "ab*"), spell(name, n, "ab"), 0) == 0;

            if ((pk_glob((uintptr_t)pattern, (uintptr_t)name) != 0) != expected)
                fail_msg("'%s' against '%s'", pattern, name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_watch_becomes_patterns_from_the_root),
        cmocka_unit_test(what_would_match_nothing_or_everything_is_refused),
        cmocka_unit_test(a_watch_covers_what_is_below_a_match_and_not_below_an_exception),
        cmocka_unit_test(the_kernels_wildcard_agrees_with_fnmatch),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
