/* Retention by age, under clocks that the tests move. */
#include <sys/syscall.h>

#include "../scratch.h"
#include "journal/journal.h"

static const time_t day = 86400;
static time_t stepped, waited;

/* It takes the place of the C library's. */
int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-*) */
{
    int r = (int)syscall(SYS_clock_gettime, clock, now);

    now->tv_sec += clock == CLOCK_REALTIME ? stepped + waited : 0;
    now->tv_sec += clock == CLOCK_BOOTTIME ? waited : 0;
    return r;
}

/* Two segments, which are kept for the default of 30 days. */
static struct scratch history(void)
{
    struct scratch s;

    stepped = waited = 0;
    s = scratch_with((struct journal_options){.segment_bytes = 1});
    scratch_block(&s, 1, 5);
    scratch_block(&s, 1, 5);
    return s;
}

static bool is_kept(struct scratch *s)
{
    journal_tick(s->journal);
    return access(scratch_path(s, "journal/0000000000000000.pkj"), F_OK) == 0;
}

static void open_after_reboot(struct scratch *s)
{
    const struct event_session host = {.boot_id = TEXT("another boot")};
    struct journal_options options = s->options;
    struct error error;

    options.host = &host;
    assert_ok(journal_open(&options, &s->journal, &error));
}

TEST(a_step_deletes_nothing_and_time_still_does)
{
    for (time_t step = -60 * day; step <= 60 * day; step += 120 * day) {
        SCRATCH s = history();

        stepped = step;
        scratch_block(&s, 1, 5);
        assert_true(is_kept(&s));
        scratch_close(&s);
        scratch_open(&s);
        waited = 29 * day;
        assert_true(is_kept(&s));
        waited = 31 * day;
        assert_false(is_kept(&s));
    }
}

TEST(between_two_writers_a_step_is_told_from_time)
{
    SCRATCH s = history();

    scratch_close(&s);
    stepped = 60 * day;
    scratch_open(&s);
    assert_true(is_kept(&s));
    scratch_close(&s);
    waited = 31 * day;
    scratch_open(&s);
    assert_false(is_kept(&s));
}

TEST(a_boot_with_a_wrong_clock_deletes_nothing)
{
    for (time_t step = -60 * day; step <= 60 * day; step += 120 * day) {
        SCRATCH s = history();

        scratch_close(&s);
        stepped = step;
        open_after_reboot(&s);
        assert_true(is_kept(&s));
        stepped = 0;
        assert_true(is_kept(&s));
        waited = 31 * day;
        assert_false(is_kept(&s));
    }
}

TEST(a_weekend_switched_off_counts)
{
    SCRATCH s = history();

    scratch_close(&s);
    stepped = 3 * day;
    open_after_reboot(&s);
    waited = 28 * day;
    assert_false(is_kept(&s));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_deletes_nothing_and_time_still_does),
        cmocka_unit_test(between_two_writers_a_step_is_told_from_time),
        cmocka_unit_test(a_boot_with_a_wrong_clock_deletes_nothing),
        cmocka_unit_test(a_weekend_switched_off_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
