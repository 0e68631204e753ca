#include <sys/wait.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "base/confine.h"
#include "exporters/sink/sink.h"
#include "sinks.h"

#define NOTHING ((struct received){0})

static struct sink_options to_log(struct scratch *s)
{
    return (struct sink_options){
        .kind = SINK_FILE, .name = "log", .file.path = scratch_path(s, "log")};
}

static struct received logged(struct scratch *s)
{
    return receive_file(NOTHING, scratch_path(s, "log"));
}

TEST(a_cursor_resumes_with_nothing_lost_or_repeated)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 3000});

    finish(start(&s, to_log(&s)));
    for (int round = 0; round < 12; round++) {
        struct sink *sink;

        scratch_block(&s, 1, round % 3 ? 50 : 0);
        scratch_close(&s);
        scratch_open(&s);
        sink = start(&s, to_log(&s));
        scratch_block(&s, 2, round % 2 ? 50 : 0);
        finish(sink);
    }
    assert_true(logged(&s).events == 700 && !logged(&s).repeats && logged(&s).checkpoints);
}

/* Blocks of one shape are decoded into the same memory, so their processes have one address. */
TEST(each_line_has_its_own_process)
{
    SCRATCH s = scratch_new();
    struct sink *sink = start(&s, to_log(&s));
    AUTO_BUF struct buf log = {0};
    const char *at;

    for (uint32_t pid = 100; pid < 130; pid++) {
        const struct event_process process = {.pid = pid};

        for (int i = 0; i < 2; i++)
            scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .process = &process});
        assert_int_equal(journal_commit(s.journal, NULL), 0);
    }
    finish(sink);
    log = slurp(scratch_path(&s, "log"));
    at = log.data;
    for (unsigned line = 0; line < 60; line++) {
        assert_non_null(at = strstr(at, "\"pid\":"));
        at += strlen("\"pid\":");
        assert_int_equal(strtoul(at, NULL, 10), 100 + line / 2);
    }
}

TEST(filters_let_losses_through)
{
    SCRATCH s = scratch_new();
    struct sink_options options = to_log(&s);
    struct error error;
    struct sink *sink;

    options.severity = 4;
    assert_ok(sink_parse_class("Finding", &options.types, &error));
    assert_int_equal(sink_parse_class("1002", &options.types, &error), -EINVAL);
    sink = start(&s, options);
    scratch_add(&s, 1, (struct event){.type = EVENT_FINDING, .severity = 4});
    scratch_add(&s, 1, (struct event){.type = EVENT_FINDING, .severity = 3});
    scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .severity = 5});
    scratch_add(&s, 2, (struct event){.type = EVENT_LOSS, .count = 9});
    journal_checkpoint(s.journal, NULL);
    finish(sink);
    assert_true(logged(&s).events == 1 && logged(&s).lost == 9 && logged(&s).checkpoints == 1);
}

TEST(rotation_loses_and_splits_no_line)
{
    SCRATCH s = scratch_new();
    struct sink_options options = to_log(&s);
    struct received got = {0};
    struct sink *sink;
    struct stat status;
    int files = 0;

    options.file.rotate_bytes = 50000;
    options.file.keep = 40;
    sink = start(&s, options);
    scratch_block(&s, 1, 1000);
    finish(sink);
    for (int n = 40; n > 0; n--) {
        AUTO_FREE char *path = xasprintf("%s/log.%d", s.folder, n);

        if (stat(path, &status) == 0) {
            assert_true(status.st_size <= 50000);
            got = receive_file(got, path);
            files++;
        }
    }
    assert_true(files > 10 && receive_file(got, scratch_path(&s, "log")).events == 1000);
}

TEST(a_log_that_is_moved_away_goes_on_under_its_name)
{
    for (int asked = 0; asked < 2; asked++) {
        SCRATCH s = scratch_new();
        struct sink *sink = start(&s, to_log(&s));
        struct received got;

        scratch_block(&s, 1, 10);
        WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
        assert_int_equal(rename(scratch_path(&s, "log"), scratch_path(&s, "old")), 0);
        if (asked) {
            sink_reopen(sink);
            WAIT_UNTIL(access(scratch_path(&s, "log"), F_OK) == 0);
        }
        scratch_block(&s, 1, 5);
        finish(sink);
        got = receive_file(NOTHING, scratch_path(&s, "old"));
        assert_true(got.events == 10 && receive_file(got, scratch_path(&s, "log")).events == 15);
    }
}

TEST(what_a_crash_tore_off_is_written_again)
{
    for (int compress = 0; compress < 2; compress++) {
        SCRATCH s = scratch_new();
        struct sink_options options = to_log(&s);
        AUTO_BUF struct buf cursor = {0};
        AUTO_BUF struct buf log = {0};
        AUTO_BUF struct buf plain = {0};
        struct received got = {0};

        options.file.compress = compress;
        finish(start(&s, options));
        cursor = slurp(scratch_path(&s, "cursors/log"));
        scratch_block(&s, 1, 1000);
        finish(start(&s, options));
        log = slurp(options.file.path);
        spill(options.file.path, log.data, log.size - 20);
        spill(scratch_path(&s, "cursors/log"), cursor.data, cursor.size);
        finish(start(&s, options));

        buf_free(&log);
        log = slurp(options.file.path);
        if (compress)
            plain.size = ZSTD_decompress(buf_reserve(&plain, 1 << 22), 1 << 22, log.data, log.size);
        assert_false(ZSTD_isError(plain.size));
        receive_text(&got, compress ? &plain : &log);
        assert_true(got.events == 1000 && got.repeats > 500);
    }
}

TEST(what_picket_did_not_write_is_never_cut)
{
    static const char empty_frame[] = "\x28\xb5\x2f\xfd\x20\0\1\0\0notes";
    SCRATCH s = scratch_new();
    struct sink_options options = to_log(&s);
    struct error error;
    struct stat status;
    struct sink *sink;

    spill(options.file.path, "notes", 5);
    finish(start(&s, options));
    assert_true(stat(options.file.path, &status) == 0 && status.st_size == 6);

    options.file.compress = true;
    assert_int_equal(sink_start(s.journal, &options, &sink, &error), -EINVAL);
    assert_has(error.message, "is not compressed");
    spill(options.file.path, empty_frame, 14);
    finish(start(&s, options));
    assert_true(stat(options.file.path, &status) == 0 && status.st_size == 14);
}

TEST(a_cursor_that_retention_overtakes_announces_the_gap)
{
    SCRATCH s = scratch_with((struct journal_options){.max_bytes = 20000});
    struct journal_stats stats;
    struct received got;

    finish(start(&s, to_log(&s)));
    for (int i = 0; i < 200; i++)
        scratch_block(&s, 1, 10);
    finish(start(&s, to_log(&s)));
    got = logged(&s);
    journal_stats(s.journal, &stats);
    assert_string_equal(got.reason, "retention");
    assert_int_equal(got.events + got.checkpoints + got.lost, stats.events);
}

TEST(damage_at_any_place_is_announced_with_its_count)
{
    for (size_t at = 140; at < 900; at += 45) {
        SCRATCH s = scratch_new();
        const char *path = scratch_path(&s, "journal/0000000000000000.pkj");
        AUTO_BUF struct buf segment = {0};

        finish(start(&s, to_log(&s)));
        for (int i = 0; i < 3; i++)
            scratch_block(&s, 1, 10);
        segment = slurp(path);
        segment.data[at] ^= 1;
        spill(path, segment.data, segment.size);
        finish(start(&s, to_log(&s)));
        assert_true(logged(&s).events == 20 && logged(&s).lost == 10);
    }
}

TEST(a_cursor_ahead_of_a_journal_that_lost_its_end_misses_nothing)
{
    SCRATCH s = scratch_new();
    const char *path = scratch_path(&s, "journal/0000000000000000.pkj");
    struct sink *sink = start(&s, to_log(&s));
    struct stat status;

    scratch_block(&s, 1, 10);
    assert_int_equal(stat(path, &status), 0);
    scratch_block(&s, 1, 10);
    finish(sink);
    scratch_close(&s);
    assert_int_equal(truncate(path, status.st_size), 0);
    scratch_open(&s);
    scratch_block(&s, 2, 7);
    scratch_block(&s, 2, 7);
    finish(start(&s, to_log(&s)));
    assert_int_equal(logged(&s).next[2], 14);
}

/* As limit_files(). Without CAP_SYS_RESOURCE, only a process of its own user may limit it. */
static void limit_exporters_files(rlim_t bytes)
{
    const struct rlimit limit = {bytes ?: RLIM_INFINITY, RLIM_INFINITY};
    pid_t exporter = exporter_pid(), child = fork();
    int status;

    if (child == 0)
        _exit(confine_rights(NULL, 0, NULL) < 0 ||
              prlimit(exporter, RLIMIT_FSIZE, &limit, NULL) < 0);
    assert_true(exporter && waitpid(child, &status, 0) == child && status == 0);
}

TEST(a_full_disk_holds_the_sink_and_leaves_no_part_of_a_line)
{
    SCRATCH s = scratch_new();
    struct sink *sink = start(&s, to_log(&s));

    limit_exporters_files(30000);
    scratch_block(&s, 1, 100);
    WAIT_UNTIL(status_of(sink).state == SINK_FAILING);
    limit_exporters_files(0);
    finish(sink);
    assert_true(logged(&s).events == 100 && !logged(&s).repeats);
}

TEST(a_path_that_cannot_be_opened_is_named_at_once)
{
    SCRATCH s = scratch_new();
    const struct sink_options options = {.file.path = scratch_path(&s, "no/log")};
    struct error error;
    struct sink *sink;

    assert_int_equal(sink_start(s.journal, &options, &sink, &error), -ENOENT);
    assert_has(error.message, "no/log: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cursor_resumes_with_nothing_lost_or_repeated),
        cmocka_unit_test(each_line_has_its_own_process),
        cmocka_unit_test(filters_let_losses_through),
        cmocka_unit_test(rotation_loses_and_splits_no_line),
        cmocka_unit_test(a_log_that_is_moved_away_goes_on_under_its_name),
        cmocka_unit_test(what_a_crash_tore_off_is_written_again),
        cmocka_unit_test(what_picket_did_not_write_is_never_cut),
        cmocka_unit_test(a_cursor_that_retention_overtakes_announces_the_gap),
        cmocka_unit_test(damage_at_any_place_is_announced_with_its_count),
        cmocka_unit_test(a_cursor_ahead_of_a_journal_that_lost_its_end_misses_nothing),
        cmocka_unit_test(a_full_disk_holds_the_sink_and_leaves_no_part_of_a_line),
        cmocka_unit_test(a_path_that_cannot_be_opened_is_named_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
