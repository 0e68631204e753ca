#include <zlib.h>
#include <zstd.h>

#include "../scratch.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "exporters/format/ocsf.h"
#include "forensics/source/lines.h"
#include "forensics/source/source.h"

#define PATH "/caf\xc3\xa9/\xf0\x9f\x94\x91"
#define ONE(path) {(char *[]){(char *)(path)}, 1}

static void add_line(struct buf *log, uint64_t id, uint64_t sequence, const char *ending)
{
    const struct event_session session = sample_session(id, id > 10 ? id - 10 : 0);
    AUTO_BUF struct buf line = {0};

    ocsf_encode(&line, &(struct event){.type = sequence == 1 ? EVENT_START : EVENT_FILE,
                                       .session = &session,
                                       .sequence = sequence,
                                       .time = (id * 1000 + sequence) * NS_PER_SECOND,
                                       .target = TEXT(PATH)});
    buf_printf(log, "%s%s", buf_string(&line), ending);
}

static struct buf log_of(uint64_t count, const char *ending)
{
    struct buf log = {0};

    for (uint64_t i = 1; i <= count; i++)
        add_line(&log, 1, i, ending);
    return log;
}

struct reading {
    int result;
    uint64_t events, session;
    struct source_notes notes;
    struct error error;
};

/* Reads twice, and expects the same each time. */
static struct reading read_with(struct source_options options)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    struct reading out = {0};
    const struct event *event;
    uint64_t before = 0;

    out.result = source_open(&options, &source, &out.error);
    for (int pass = 0; pass < 2 && out.result == 0; pass++) {
        assert_int_equal(pass ? source_rewind(source, &out.error) : 0, 0);
        for (out.events = 0; (out.result = source_next(source, &event, &out.error)) > 0;
             out.events++)
            assert_true(!options.logs.count || text_equal(event->target, TEXT(PATH)));
        assert_true(!pass || out.events == before);
        before = out.events;
        out.notes = *source_notes(source);
        out.session = source_session(source);
    }
    return out;
}

static struct reading read_log(struct scratch *s, const struct buf *log, const char *session)
{
    const char *path = scratch_path(s, "log");

    spill(path, log->data, log->size);
    return read_with((struct source_options){.logs = ONE(path), .session = session});
}

static void assert_clean(struct reading reading, uint64_t events)
{
    if (reading.result < 0 || reading.notes.damaged || reading.notes.torn)
        fail_msg("%s%s", reading.error.message, reading.notes.first.message);
    assert_int_equal(reading.events, events);
}

TEST(any_line_ending_reads_and_keeps_the_line_numbers)
{
    static const char *const endings[][2] = {{"\n", "line 201 "},
                                             {"\r\n", "line 201 "},
                                             {"\r", "line 201 "},
                                             {" \r\n\r\n\xef\xbb\xbf", "line 401 "}};
    SCRATCH s = scratch_new();

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        AUTO_BUF struct buf log = log_of(200, endings[i][0]);
        struct reading reading;

        assert_clean(read_log(&s, &log, NULL), 200);
        buf_puts(&log, "{\"class_uid\": 1}\n");
        add_line(&log, 1, 201, "");
        reading = read_log(&s, &log, NULL);
        assert_true(reading.events == 201 && reading.notes.damaged == 1);
        assert_has(reading.notes.first.message, endings[i][1]);
    }
}

static void put_unit(struct buf *out, uint32_t unit, bool big)
{
    buf_putc(out, (char)(big ? unit >> 8 : unit));
    buf_putc(out, (char)(big ? unit : unit >> 8));
}

TEST(utf16_reads_in_both_orders_with_or_without_a_mark)
{
    AUTO_BUF struct buf log = log_of(200, "\r\n");
    SCRATCH s = scratch_new();

    for (int form = 0; form < 4; form++) {
        AUTO_BUF struct buf wide = {0};
        uint32_t c = 0;

        if (form & 2)
            put_unit(&wide, 0xfeff, form & 1);
        for (size_t at = 0; at < log.size;) {
            at += utf8_decode(log.data + at, log.size - at, &c);
            if (c > 0xffff)
                put_unit(&wide, 0xd800 + ((c - 0x10000) >> 10), form & 1);
            put_unit(&wide, c > 0xffff ? 0xdc00 + (c & 0x3ff) : c, form & 1);
        }
        assert_clean(read_log(&s, &wide, NULL), 200);
    }
}

TEST(a_lone_surrogate_damages_only_its_line)
{
    AUTO_BUF struct buf log = log_of(3, "\n");
    AUTO_BUF struct buf wide = {0};
    SCRATCH s = scratch_new();
    struct reading reading;
    unsigned pairs = 0;
    uint32_t c = 0;

    for (size_t at = 0; at < log.size;) {
        at += utf8_decode(log.data + at, log.size - at, &c);
        if (c > 0xffff)
            put_unit(&wide, 0xd800 + ((c - 0x10000) >> 10), false);
        /* The first surrogate pair loses its second half. */
        if (c <= 0xffff || pairs++)
            put_unit(&wide, c > 0xffff ? 0xdc00 + (c & 0x3ff) : c, false);
    }
    reading = read_log(&s, &wide, NULL);
    assert_int_equal(reading.result, 0);
    assert_int_equal(reading.events, 2);
    assert_int_equal(reading.notes.damaged, 1);
}

TEST(compressed_logs_read_across_frames_and_say_when_they_are_cut)
{
    AUTO_BUF struct buf log = log_of(400, "\n");
    SCRATCH s = scratch_new();

    for (int gzip = 0; gzip < 2; gzip++) {
        AUTO_BUF struct buf packed = {0};
        struct reading reading;

        for (size_t half = log.size / 2, at = 0; at < log.size; at += half) {
            size_t size = MIN_OF(half, log.size - at);
            gzFile file = gzip ? gzopen(scratch_path(&s, "gz"), "ab") : NULL;

            if (gzip)
                assert_true(gzwrite(file, log.data + at, (unsigned)size) > 0 && !gzclose(file));
            else
                packed.size += ZSTD_compress(buf_reserve(&packed, size + 99), size + 99,
                                             log.data + at, size, 1);
        }
        if (gzip)
            packed = slurp(scratch_path(&s, "gz"));
        assert_clean(read_log(&s, &packed, NULL), 400);
        packed.size -= 60;
        reading = read_log(&s, &packed, NULL);
        assert_true(reading.result == 0 && reading.notes.torn && reading.events >= 199);
    }
}

TEST(a_log_cut_at_any_offset_gives_its_whole_lines)
{
    AUTO_BUF struct buf log = log_of(2, "\n");
    size_t first = (size_t)(strchr(log.data, '\n') - log.data);
    SCRATCH s = scratch_new();

    for (log.size -= 2; log.size > 0; log.size -= MIN_OF(log.size, 37U)) {
        struct reading reading = read_log(&s, &log, NULL);

        assert_true(reading.result == 0 && reading.events == (log.size >= first));
        assert_int_equal(reading.notes.torn, log.size != first && log.size != first + 1);
    }
}

TEST(duplicates_are_dropped_in_any_order)
{
    AUTO_BUF struct buf log = {0};
    SCRATCH s = scratch_new();
    struct reading reading;
    uint64_t seed = 1;

    for (int i = 0; i < 600; i++)
        add_line(&log, 1 + draw(&seed, 2), 1 + draw(&seed, 25), "\n");
    assert_has(read_log(&s, &log, NULL).error.message, "comes after event");
    reading =
        read_with((struct source_options){.logs = ONE(scratch_path(&s, "log")), .any_order = true});
    assert_clean(reading, 50);
    assert_int_equal(reading.notes.duplicates, 550);
}

TEST(a_session_comes_with_those_below_it_and_last_is_the_outer_one)
{
    AUTO_BUF struct buf log = {0};
    AUTO_BUF struct buf headless = {0};
    SCRATCH s = scratch_new();

    for (uint64_t i = 1; i <= 3; i++) {
        add_line(&log, 2, i, "\n");
        add_line(&log, 12, i, "\n");
        add_line(&log, 1, i, "\n");
        add_line(&headless, 13, i + 1, "\n");
    }
    assert_clean(read_log(&s, &log, "last"), 6);
    assert_int_equal(read_log(&s, &log, "last").session, 2);
    assert_clean(read_log(&s, &log, "S-C"), 3);
    assert_has(read_log(&s, &log, "s-9").error.message, "there is no session s-000000000009");
    assert_int_equal(read_log(&s, &headless, "last").session, 13);
}

TEST(a_pipe_can_be_read_twice)
{
    AUTO_BUF struct buf log = log_of(20, "\n");
    AUTO_FREE char *path = NULL;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write_all(ends[1], log.data, log.size), 0);
    close(ends[1]);
    path = xasprintf("/dev/fd/%d", ends[0]);
    assert_clean(read_with((struct source_options){.logs = ONE(path), .session = "last"}), 20);
    close(ends[0]);
}

TEST(what_is_no_log_is_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"/etc/passwd", "not a log of picket's events"},
        {"/dev/zero", "line 1: longer than the limit of 16 MiB"},
        {"/nonexistent", "No such file"},
        {"/", "Is a directory"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_has(read_with((struct source_options){.logs = ONE(cases[i][0])}).error.message,
                   cases[i][1]);
    assert_clean(read_with((struct source_options){.logs = ONE("/dev/null")}), 0);
}

TEST(a_filter_that_hides_a_session_is_not_its_absence)
{
    SCRATCH s = scratch_new();

    scratch_block(&s, 1, 5);
    assert_clean(read_with((struct source_options){.state = s.folder, .session = "last"}), 5);
    assert_clean(
        read_with((struct source_options){.state = s.folder, .session = "s-1", .to = "1h"}), 0);
    assert_int_equal(read_with((struct source_options){.state = s.folder, .session = "s-2"}).result,
                     -ENOENT);
}

static void expect_line(struct lines *lines, const char *expected)
{
    struct line line;

    assert_int_equal(lines_next(lines, &line, NULL), expected ? 1 : -EAGAIN);
    assert_true(!expected || text_equal(line.text, text_of(expected)));
}

TEST(a_followed_log_is_read_through_rotation_and_truncation)
{
    SCRATCH s = scratch_new();
    const char *path = scratch_path(&s, "log"), *old = scratch_path(&s, "old");
    CLEANUP(lines_close_p) struct lines *lines = NULL;

    spill(path, "one\ntw", 6);
    assert_int_equal(lines_open(path, LINES_FOLLOW, &lines, NULL), 0);
    expect_line(lines, "one");
    expect_line(lines, NULL);
    assert_int_equal(rename(path, old), 0);
    spill(old, "one\ntwo\n", 8);
    spill(path, "three\n", 6);
    expect_line(lines, "two");
    expect_line(lines, "three");
    spill(path, "four\n", 5);
    expect_line(lines, "four");
    expect_line(lines, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_line_ending_reads_and_keeps_the_line_numbers),
        cmocka_unit_test(utf16_reads_in_both_orders_with_or_without_a_mark),
        cmocka_unit_test(a_lone_surrogate_damages_only_its_line),
        cmocka_unit_test(compressed_logs_read_across_frames_and_say_when_they_are_cut),
        cmocka_unit_test(a_log_cut_at_any_offset_gives_its_whole_lines),
        cmocka_unit_test(duplicates_are_dropped_in_any_order),
        cmocka_unit_test(a_session_comes_with_those_below_it_and_last_is_the_outer_one),
        cmocka_unit_test(a_pipe_can_be_read_twice),
        cmocka_unit_test(what_is_no_log_is_refused_with_the_cause),
        cmocka_unit_test(a_filter_that_hides_a_session_is_not_its_absence),
        cmocka_unit_test(a_followed_log_is_read_through_rotation_and_truncation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
