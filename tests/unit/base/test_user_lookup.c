#include "tests/unit/unit.h"

#include "base/user_lookup.h"
#include "base/worker.h"

static void keep(void *context, int result, struct user user, const struct error *error)
{
    if (result < 0)
        fail_msg("%s", error->message);
    *(struct user *)context = user;
}

static void assert_same_text(const char *a, const char *b)
{
    assert_string_equal(a ?: "(none)", b ?: "(none)");
}

TEST(a_worker_finds_the_same_account_as_the_caller)
{
    static const uid_t uids[] = {0, NOBODY_ID, 54321};

    for (size_t i = 0; i < sizeof(uids) / sizeof(*uids); i++) {
        CLEANUP(user_free) struct user wanted = {0};
        CLEANUP(user_free) struct user got = {0};

        user_by_uid(uids[i], 4321, &wanted);
        user_lookup_wait(user_lookup_start(uids[i], 4321, keep, &got));
        assert_int_equal(got.uid, uids[i]);
        assert_int_equal(got.gid, wanted.gid);
        assert_int_equal(got.group_count, wanted.group_count);
        assert_memory_equal(got.groups, wanted.groups, wanted.group_count * sizeof(gid_t));
        assert_same_text(got.name, wanted.name);
        assert_same_text(got.home, wanted.home);
        assert_same_text(got.shell, wanted.shell);
    }
}

TEST(a_cancelled_look_up_never_answers)
{
    CLEANUP(user_free) struct user cancelled = {0};
    CLEANUP(user_free) struct user later = {0};

    user_lookup_cancel(user_lookup_start(0, 0, keep, &cancelled));
    user_lookup_wait(user_lookup_start(0, 0, keep, &later));
    workers_serve();
    assert_non_null(later.name);
    assert_null(cancelled.name);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_finds_the_same_account_as_the_caller),
        cmocka_unit_test(a_cancelled_look_up_never_answers),
    };

    worker_intercept(argc, argv);
    atexit(workers_stop);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
