#include "../samples.h"
#include "abi/policy.h"
#include "base/clock.h"
#include "base/mem.h"
#include "event/describe.h"
#include "event/names.h"

#define NOW (1790000000 * NS_PER_SECOND) /* 2026-09-21T14:13:20Z */

TEST(times_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t time;
    } cases[] = {
        {"2026-09-21T14:13:20Z", NOW},
        {"2026-09-21t14:13:20.000000007z", NOW + 7},
        {"2026-09-21 15:43:20+01:30", NOW},
        {"2026-09-21 16:13:20", NOW},
        {"2026-09-21", NOW - (16 * 3600 + 800) * NS_PER_SECOND},
        {"16:13", NOW - 20 * NS_PER_SECOND},
        {"@1790000000.5", NOW + NS_PER_SECOND / 2},
        {"15m", NOW - 900 * NS_PER_SECOND},
        {"2h ago", NOW - 7200 * NS_PER_SECOND},
        {"99999999999w", 0},
    };
    static const char *const wrong[] = {"",           "15",  "2026-02-30", "25:00",
                                        "1969-01-01", "@-1", "1mo"};
    char text[TIME_TEXT_SIZE];
    uint64_t time;

    setenv("TZ", "EAST-2", 1);
    tzset();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(time_parse(cases[i].text, NOW, &time));
        assert_int_equal(time, cases[i].time);
    }
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_false(time_parse(wrong[i], NOW, &time));
    assert_string_equal(time_format(NOW + 7, text), "2026-09-21T14:13:20.000000007Z");
}

TEST(an_id_reads_back)
{
    const struct event_session session = sample_session(0x7f3a, 0);
    AUTO_BUF struct buf id = {0};
    uint64_t number, sequence;

    event_id_format(&id, &session, 42);
    assert_string_equal(buf_string(&id), "0b0074d1-1111-4222-8333-444455556666:s-000000007f3a:42");
    assert_true(event_id_parse(id.data, &number, &sequence));
    assert_true(number == 0x7f3a && sequence == 42);
    assert_true(event_id_parse("S-7F3A:1", &number, &sequence));
    assert_false(event_id_parse("s-7f3a:", &number, &sequence));
    assert_false(event_id_parse("s-0123456789abcdef01234:1", &number, &sequence));
}

TEST(every_operation_has_a_word)
{
    for (uint32_t op = 1; op < PK_OP_COUNT; op++)
        assert_int_equal(word_number(WORDS_OPERATION, text_of(word_for(WORDS_OPERATION, op))), op);
}

TEST(a_denial_in_words)
{
    const struct event_process cat = {
        .pid = 412, .name = TEXT("cat"), .args = TEXT("cat\0it's\0\0")};
    struct event event = {.type = EVENT_FILE,
                          .outcome = PK_DENIED,
                          .access = PK_ACCESS_READ,
                          .process = &cat,
                          .rule = TEXT("cred.aws"),
                          .target = TEXT("/a\033b")};
    AUTO_BUF struct buf out = {0};

    describe_event(&out, &event);
    assert_string_equal(buf_string(&out), "denied: cat[412] read /a\\x1bb (cred.aws)");
    out.size = 0;
    event.type = EVENT_EXEC;
    describe_action(&out, &event);
    assert_string_equal(buf_string(&out), "exec cat 'it'\\''s' ''");
}

TEST(no_event_reaches_a_terminal_unescaped)
{
    const struct event_session session = sample_session(1, 0);

    for (uint64_t seed = 1, i = 0; i < 3000; i++) {
        AUTO_FREE struct event *event = draw_event(&seed, &session, i);
        AUTO_FREE struct event *copy = event_copy(event);
        AUTO_BUF struct buf line = {0};
        AUTO_BUF struct buf again = {0};

        assert_same_event(event, copy);
        describe_line(&line, event);
        text_escape(&again, line.data, line.size);
        assert_int_equal(line.size, again.size);
    }
}

TEST(an_address_is_shown_as_it_was_read)
{
    static const char *const texts[] = {"0.9.10.99", "100.105.200.255", "fd00::1"};

    for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++) {
        char shown[ADDRESS_TEXT_SIZE];
        union pk_address address;

        assert_true(address_parse(texts[i], &address));
        assert_string_equal(address_format(&address, shown), texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_as_people_type_them),
        cmocka_unit_test(an_id_reads_back),
        cmocka_unit_test(every_operation_has_a_word),
        cmocka_unit_test(a_denial_in_words),
        cmocka_unit_test(no_event_reaches_a_terminal_unescaped),
        cmocka_unit_test(an_address_is_shown_as_it_was_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
