#include "exporters/sink/sink.h"
#include "journal/journal.h"
#include "journal/reader.h"
#include "journal/verify.h"
#include "sinks.h"

static const struct journal_options small = {.max_bytes = 65536};

static uint64_t count(struct scratch *s, uint64_t session, enum event_type type)
{
    const struct journal_filter filter = {.session = session, .types = 1U << type};
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event;
    struct error error;
    uint64_t found = 0;
    int r;

    assert_ok(journal_reader_open(s->folder, &filter, &reader, &error));
    while ((r = journal_read(reader, &event, &error)) > 0)
        found++;
    assert_ok(r);
    return found;
}

static uint64_t problems(struct scratch *s)
{
    CLEANUP(verification_free) struct verification result = {0};
    struct error error;

    return verify_journal(s->folder, &result, &error) < 0 ? 1 : result.problem_count;
}

static void deny(struct scratch *s, uint64_t session)
{
    scratch_add(s, session, (struct event){.type = EVENT_CONNECT, .outcome = PK_DENIED});
}

static void find(struct scratch *s, uint64_t session)
{
    scratch_add(s, session, (struct event){.type = EVENT_FINDING, .related_type = EVENT_CONNECT});
}

static void assert_fits_and_verifies(struct scratch *s)
{
    struct journal_stats stats;

    journal_stats(s->journal, &stats);
    assert_true(stats.bytes <= small.max_bytes * 9 / 8 + 1024);
    assert_int_equal(problems(s), 0);
}

TEST(routine_events_go_first_and_the_flooders_before_others)
{
    SCRATCH s = scratch_with(small);

    scratch_block(&s, 2, 10);
    for (int i = 0; i < 1000; i++) {
        /* Ten would fill the eighth of so small a journal that thinned routine events may use. */
        if (i % 200 == 10)
            deny(&s, 1);
        if (i == 500) {
            scratch_close(&s);
            scratch_open(&s);
        }
        scratch_block(&s, 1, 50);
    }
    assert_int_equal(count(&s, 1, EVENT_CONNECT), 5);
    assert_int_equal(count(&s, 2, EVENT_FILE), 10);
    assert_true(count(&s, 1, EVENT_FILE) < 10000);
    assert_fits_and_verifies(&s);
}

TEST(a_finding_outlasts_floods_of_every_lower_rank)
{
    SCRATCH s = scratch_with(small);

    find(&s, 1);
    deny(&s, 2);
    for (int i = 0; i < 2000; i++) {
        if (i < 1000)
            scratch_add(&s, 1, (struct event){.type = EVENT_STATUS});
        else
            deny(&s, 1);
        scratch_block(&s, 1, 1);
    }
    assert_int_equal(count(&s, 1, EVENT_FINDING), 1);
    assert_int_equal(count(&s, 2, EVENT_CONNECT), 1);
    assert_fits_and_verifies(&s);
}

TEST(a_flood_of_findings_keeps_the_journal_within_its_size)
{
    SCRATCH s = scratch_with(small);

    for (int i = 0; i < 1000; i++) {
        find(&s, 1);
        scratch_block(&s, 1, 1);
    }
    assert_in_range(count(&s, 1, EVENT_FINDING), 50, 500);
    assert_fits_and_verifies(&s);
}

TEST(any_edit_or_cut_of_a_thinned_segment_fails_verification)
{
    SCRATCH s = scratch_with(small);
    AUTO_BUF struct buf bytes = {0};
    const char *path = scratch_path(&s, "journal/0000000000000000.pkj");

    deny(&s, 1);
    for (int i = 0; i < 200; i++)
        scratch_block(&s, 1, 50);
    scratch_close(&s);
    bytes = slurp(path);
    assert_int_equal(bytes.data[offsetof(struct segment_header, flags)], SEGMENT_THINNED);
    assert_int_equal(problems(&s), 0);
    for (size_t at = 0; at < bytes.size; at += 8) {
        bytes.data[at] ^= 1;
        spill(path, bytes.data, bytes.size);
        bytes.data[at] ^= 1;
        assert_true(problems(&s));
        spill(path, bytes.data, at);
        assert_true(problems(&s));
    }
    unlink(path);
    assert_true(problems(&s));
}

TEST(a_sink_that_resumes_anywhere_gets_each_denial_once_and_the_exact_loss)
{
    for (int stop_at = 0; stop_at < 60; stop_at += 11) {
        SCRATCH s = scratch_with(small);
        const struct sink_options log = {.name = "log", .file.path = scratch_path(&s, "log")};
        AUTO_BUF struct buf text = {0};
        struct sink *sink = start(&s, log);
        struct received got = {0};
        struct journal_stats stats;
        int denials = 0;

        for (int i = 0; i < 300; i++) {
            if (i == stop_at)
                finish(sink);
            if (i % 20 == 10)
                deny(&s, 1);
            scratch_block(&s, 1, i < stop_at ? 5 : 50);
        }
        finish(start(&s, log));
        text = slurp(log.file.path);
        receive_text(&got, &text);
        journal_stats(s.journal, &stats);
        for (const char *at = text.data; (at = strstr(at, "{\"class_uid\":4001")); at++)
            denials++;
        assert_true(got.lost && !got.repeats);
        assert_int_equal(denials, 15);
        assert_int_equal(got.events + got.checkpoints + got.lost, stats.events);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(routine_events_go_first_and_the_flooders_before_others),
        cmocka_unit_test(a_finding_outlasts_floods_of_every_lower_rank),
        cmocka_unit_test(a_flood_of_findings_keeps_the_journal_within_its_size),
        cmocka_unit_test(any_edit_or_cut_of_a_thinned_segment_fails_verification),
        cmocka_unit_test(a_sink_that_resumes_anywhere_gets_each_denial_once_and_the_exact_loss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
