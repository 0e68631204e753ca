#include <pthread.h>
#include <sys/wait.h>

#include "../scratch.h"
#include "journal/journal.h"
#include "journal/reader.h"
#include "journal/verify.h"

#define FIRST_SEGMENT "journal/0000000000000000.pkj"

struct tally {
    uint64_t events, lost, first, last;
    char reason[32];
};

/* Of one session, or with 0 of all but checkpoints. */
static struct tally tally(struct scratch *s, uint64_t session)
{
    const struct journal_filter filter = {.session = session, .types = ~(1U << EVENT_CHECKPOINT)};
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    struct tally sum = {0};
    const struct event *event;
    struct error error;
    int r;

    assert_ok(journal_reader_open(s->folder, &filter, &reader, &error));
    while ((r = journal_read(reader, &event, &error)) > 0) {
        struct text reason = event_field_text(event, FIELD_GAP_REASON);

        sum.events += event->type != EVENT_LOSS;
        sum.lost += event->count;
        sum.first = sum.first ? sum.first : event->sequence;
        sum.last = event->sequence;
        if (reason.size)
            snprintf(sum.reason, sizeof(sum.reason), "%.*s", (int)reason.size, reason.data);
    }
    assert_ok(r);
    return sum;
}

static void assert_verifies(struct scratch *s)
{
    CLEANUP(verification_free) struct verification result = {0};
    struct error error;

    assert_ok(verify_journal(s->folder, &result, &error));
    if (result.problem_count)
        fail_msg("%s", result.problems[0]);
}

static off_t size_of(const char *path)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

/* Runs `work` in a process that dies without closing the journal. */
static void crash_after(struct scratch *s, void (*work)(struct scratch *s))
{
    int status;

    scratch_close(s);
    if (fork() == 0) {
        scratch_open(s);
        work(s);
        _exit(0);
    }
    assert_true(wait(&status) > 0 && status == 0);
}

TEST(every_member_of_every_event_comes_back)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 50000});
    struct event_session sessions[] = {sample_session(1, 0), sample_session(2, 0)};

    sessions[1].workload = sample_workload();
    for (uint64_t seeds[] = {1, 2}, order = 3, i = 1; i <= 3000; i++) {
        for (size_t k = 0; k < 2; k++) {
            AUTO_FREE struct event *event = draw_event(&seeds[k], &sessions[k], i);

            journal_add(s.journal, event);
        }
        if (!draw(&order, 200))
            journal_commit(s.journal, NULL);
    }
    scratch_close(&s);

    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    uint64_t seeds[] = {1, 2}, counts[] = {0, 0};
    const struct event *event;
    struct error error;

    assert_ok(journal_reader_open(s.folder, NULL, &reader, &error));
    while (journal_read(reader, &event, &error) > 0) {
        size_t k = event->session->id - 1;
        AUTO_FREE struct event *expected =
            k < 2 ? draw_event(&seeds[k], &sessions[k], ++counts[k]) : NULL;

        if (expected)
            assert_same_event(expected, event);
    }
    assert_true(counts[0] == 3000 && counts[1] == 3000);
}

TEST(a_session_is_read_with_those_below_it_and_no_other)
{
    SCRATCH s = scratch_new();
    struct error error;
    uint64_t last;

    for (uint64_t *id = (uint64_t[]){2, 1, 11, 0}; *id; id++) {
        scratch_add(&s, *id, (struct event){.type = EVENT_START});
        scratch_block(&s, *id, 20000);
    }
    scratch_block(&s, 2, 1);
    assert_int_equal(tally(&s, 1).events, 40002);
    assert_int_equal(tally(&s, 11).events, 20001);
    assert_ok(journal_last_session(s.folder, &last, &error));
    assert_int_equal(last, 1);
}

TEST(there_is_one_writer)
{
    SCRATCH s = scratch_new();
    const struct journal_options options = {.state = s.folder, .host = &(struct event_session){0}};
    struct journal *second;
    struct error error;

    assert_int_equal(journal_open(&options, &second, &error), -EBUSY);
}

TEST(only_the_owner_and_a_named_group_may_read)
{
    AUTO_FREE char *group = xasprintf("%u", getegid());
    SCRATCH closed = scratch_new();
    SCRATCH shared = scratch_with((struct journal_options){.group = group});
    struct stat status;

    scratch_block(&shared, 1, 1);
    assert_true(!stat(scratch_path(&closed, "journal"), &status) &&
                (status.st_mode & 0777) == 0700);
    assert_true(!stat(scratch_path(&shared, "journal"), &status) &&
                (status.st_mode & 0777) == 0750);
    assert_true(!stat(scratch_path(&shared, FIRST_SEGMENT), &status) &&
                (status.st_mode & 0777) == 0640);
    assert_true(!stat(scratch_path(&shared, "journal.key"), &status) &&
                (status.st_mode & 0777) == 0600);
}

static void write_two_blocks(struct scratch *s)
{
    scratch_block(s, 1, 5);
    scratch_block(s, 1, 5);
}

TEST(a_tail_torn_at_any_offset_is_cut_and_reported)
{
    SCRATCH s = scratch_new();
    AUTO_BUF struct buf whole = {0};
    const char *second;

    crash_after(&s, write_two_blocks);
    whole = slurp(scratch_path(&s, FIRST_SEGMENT));
    second = memmem(whole.data + 200, whole.size - 200, BLOCK_MAGIC, 4);
    for (size_t size = (size_t)(second - whole.data) + 1; size < whole.size; size += 7) {
        spill(scratch_path(&s, FIRST_SEGMENT), whole.data, size);
        unlink(scratch_path(&s, "journal/head"));
        scratch_open(&s);
        assert_int_equal(s.sequences[1] = journal_last_sequence(s.journal, 1), 5);
        scratch_block(&s, 1, 5);
        scratch_close(&s);
        assert_int_equal(tally(&s, 1).events, 10);
        assert_string_equal(tally(&s, 0).reason, "torn_tail");
        assert_verifies(&s);
    }
}

TEST(a_last_block_of_zeros_is_a_torn_tail_too)
{
    SCRATCH s = scratch_new();
    AUTO_BUF struct buf whole = {0};

    crash_after(&s, write_two_blocks);
    whole = slurp(scratch_path(&s, FIRST_SEGMENT));
    memset(whole.data + whole.size - 30, 0, 30);
    spill(scratch_path(&s, FIRST_SEGMENT), whole.data, whole.size);
    scratch_open(&s);
    assert_int_equal(journal_last_sequence(s.journal, 1), 5);
    scratch_close(&s);
    assert_verifies(&s);
}

TEST(the_writer_starts_whatever_byte_is_damaged_and_keeps_later_blocks)
{
    SCRATCH s = scratch_new();
    AUTO_BUF struct buf whole = {0};

    crash_after(&s, write_two_blocks);
    whole = slurp(scratch_path(&s, FIRST_SEGMENT));
    for (size_t at = 0; at < 400; at += 9) {
        SCRATCH copy = scratch_new();

        scratch_close(&copy);
        whole.data[at] ^= 4;
        spill(scratch_path(&copy, FIRST_SEGMENT), whole.data, whole.size);
        whole.data[at] ^= 4;
        scratch_open(&copy);
        assert_int_equal(journal_last_sequence(copy.journal, 1), 10);
        assert_int_equal(scratch_block(&copy, 2, 1), 0);
        assert_true(size_of(scratch_path(&copy, FIRST_SEGMENT)) >= (off_t)whole.size);
    }
}

TEST(on_a_full_disk_stored_plus_announced_equals_produced)
{
    SCRATCH s = scratch_new();
    uint64_t seed = 5;
    int failures = 0;

    scratch_block(&s, 1, 1);
    for (int i = 0; i < 300; i++) {
        limit_files(draw(&seed, 3) ? size_of(scratch_path(&s, FIRST_SEGMENT)) + draw(&seed, 700)
                                   : 0);
        scratch_add(&s, 2, (struct event){.type = EVENT_EXIT});
        failures += scratch_block(&s, 1, draw(&seed, 40)) < 0;
        limit_files(0);
    }
    journal_tick(s.journal);
    assert_in_range(failures, 50, 250);
    for (uint64_t id = 1; id <= 2; id++) {
        assert_true(tally(&s, id).lost > 0);
        assert_int_equal(tally(&s, id).events + tally(&s, id).lost, s.sequences[id]);
    }
    assert_verifies(&s);
}

static void lose_a_block(struct scratch *s)
{
    scratch_block(s, 1, 5);
    limit_files((rlim_t)size_of(scratch_path(s, FIRST_SEGMENT)));
    scratch_add(s, 1, (struct event){.type = EVENT_LOSS, .count = 100});
    scratch_block(s, 1, 7);
}

TEST(the_count_of_a_loss_outlives_the_writer)
{
    SCRATCH s = scratch_new();

    crash_after(&s, lose_a_block);
    for (int start = 0; start < 2; start++) {
        scratch_open(&s);
        assert_int_equal(journal_last_sequence(s.journal, 1), 13);
        scratch_close(&s);
        assert_int_equal(tally(&s, 1).lost, 107);
    }
}

TEST(an_event_too_large_to_store_is_a_counted_loss)
{
    AUTO_FREE char *huge = xcalloc(1, BLOCK_RAW_MAX + 1);
    SCRATCH s = scratch_new();

    scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .target = {huge, BLOCK_RAW_MAX + 1}});
    assert_int_equal(scratch_block(&s, 1, 3), 0);
    assert_true(tally(&s, 1).lost == 1 && tally(&s, 1).events == 3);
}

TEST(retention_by_size_keeps_the_newest_and_still_verifies)
{
    SCRATCH s = scratch_with((struct journal_options){.max_bytes = 20000});
    struct journal_stats stats;

    for (int i = 0; i < 300; i++)
        scratch_block(&s, 1, 10);
    journal_stats(s.journal, &stats);
    assert_in_range(stats.bytes, 15000, 23500);
    assert_true(tally(&s, 1).first > 2000 && tally(&s, 1).last == 3000);
    assert_verifies(&s);
}

TEST(retention_by_age)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 1, .max_age_seconds = 3600});
    const struct timespec long_ago[2] = {{.tv_sec = 1000}, {.tv_sec = 1000}};

    write_two_blocks(&s);
    scratch_close(&s);
    assert_int_equal(utimensat(AT_FDCWD, scratch_path(&s, FIRST_SEGMENT), long_ago, 0), 0);
    scratch_open(&s);
    journal_tick(s.journal);
    assert_true(tally(&s, 1).first == 6 && tally(&s, 1).events == 5);
    assert_verifies(&s);
}

TEST(a_segment_removed_under_the_writer_costs_no_later_event)
{
    SCRATCH s = scratch_new();

    scratch_block(&s, 1, 5);
    unlink(scratch_path(&s, FIRST_SEGMENT));
    scratch_block(&s, 1, 7);
    assert_int_equal(tally(&s, 1).events, 7);
}

static void *write_many(void *scratch)
{
    for (int i = 0; i < 2000; i++)
        scratch_block(scratch, 1, 5);
    return NULL;
}

TEST(a_reader_keeps_up_with_a_writer_across_segments)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 20000});
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event;
    struct error error;
    pthread_t writer;

    assert_ok(
        journal_reader_open(s.folder, &(struct journal_filter){.session = 1}, &reader, &error));
    pthread_create(&writer, NULL, write_many, &s);
    for (uint64_t next = 1; next <= 10000;) {
        int r = journal_read(reader, &event, &error);

        assert_ok(r);
        if (r > 0)
            assert_int_equal(event->sequence, next++);
    }
    pthread_join(writer, NULL);
}

TEST(a_run_by_one_process_comes_back_across_blocks)
{
    SCRATCH s = scratch_with((struct journal_options){0});
    const struct event_session session = sample_session(1, 0);
    const struct event_process make = {.pid = 1, .exec_id = 1, .args = TEXT("make\0")};
    struct event_process cc = {.exec_id = 2, .args = TEXT("cc\0")};
    struct event event = {.type = EVENT_FILE, .session = &session, .process = &cc, .parent = &make};
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const uint64_t count = 3ULL * BLOCK_EVENTS_MAX, run = 1000;
    const struct event *stored;
    struct error error;

    for (uint64_t i = 0; i < count; i++) {
        event.sequence = event.target_pid = i + 1;
        cc.pid = i / run;
        journal_add(s.journal, &event);
    }
    scratch_close(&s);
    assert_ok(
        journal_reader_open(s.folder, &(struct journal_filter){.session = 1}, &reader, &error));
    for (uint64_t i = 0; i < count; i++) {
        event.sequence = event.target_pid = i + 1;
        cc.pid = i / run;
        assert_int_equal(journal_read(reader, &stored, &error), 1);
        assert_same_event(&event, stored);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_of_every_event_comes_back),
        cmocka_unit_test(a_session_is_read_with_those_below_it_and_no_other),
        cmocka_unit_test(there_is_one_writer),
        cmocka_unit_test(only_the_owner_and_a_named_group_may_read),
        cmocka_unit_test(a_tail_torn_at_any_offset_is_cut_and_reported),
        cmocka_unit_test(a_last_block_of_zeros_is_a_torn_tail_too),
        cmocka_unit_test(the_writer_starts_whatever_byte_is_damaged_and_keeps_later_blocks),
        cmocka_unit_test(on_a_full_disk_stored_plus_announced_equals_produced),
        cmocka_unit_test(the_count_of_a_loss_outlives_the_writer),
        cmocka_unit_test(an_event_too_large_to_store_is_a_counted_loss),
        cmocka_unit_test(retention_by_size_keeps_the_newest_and_still_verifies),
        cmocka_unit_test(retention_by_age),
        cmocka_unit_test(a_segment_removed_under_the_writer_costs_no_later_event),
        cmocka_unit_test(a_reader_keeps_up_with_a_writer_across_segments),
        cmocka_unit_test(a_run_by_one_process_comes_back_across_blocks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
