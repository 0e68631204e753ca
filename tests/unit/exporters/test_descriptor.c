#include <poll.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "exporters/sink/sink.h"
#include "sinks.h"

static struct sink_options to_fd(int fd, uint64_t session)
{
    return (struct sink_options){
        .kind = SINK_DESCRIPTOR, .session = session, .descriptor = {fd, geteuid()}};
}

static int open_log(struct scratch *s)
{
    return open(scratch_path(s, "log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

TEST(several_runs_append_their_own_sessions_to_one_file)
{
    SCRATCH s = scratch_with((struct journal_options){.segment_bytes = 5000});
    struct sink *one = start(&s, to_fd(open_log(&s), 1)), *two = start(&s, to_fd(open_log(&s), 2));
    struct received got;

    for (int i = 0; i < 50; i++) {
        scratch_add(&s, 11, (struct event){.type = EVENT_EXIT});
        scratch_add(&s, 3, (struct event){.type = EVENT_EXIT});
        scratch_block(&s, 1, 20);
        scratch_block(&s, 2, 30);
    }
    finish(one);
    finish(two);
    got = receive_file((struct received){0}, scratch_path(&s, "log"));
    assert_true(got.next[1] == 1000 && got.next[2] == 1500 && got.next[11] == 50);
    assert_true(!got.next[3] && !got.repeats && !got.lost);
}

TEST(an_idle_session_is_not_overtaken_by_retention)
{
    SCRATCH s = scratch_with((struct journal_options){.max_bytes = 20000});
    struct sink *sink = start(&s, to_fd(open_log(&s), 1));

    scratch_block(&s, 1, 1);
    WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
    for (int i = 0; i < 200; i++)
        scratch_block(&s, 2, 10);
    assert_int_equal(status_of(sink).state, SINK_CAUGHT_UP);
    scratch_block(&s, 1, 1);
    WAIT_UNTIL(status_of(sink).state == SINK_CAUGHT_UP);
    assert_true(status_of(sink).delivered == 2 && !status_of(sink).lost);
    finish(sink);
}

TEST(a_line_that_another_run_left_torn_is_ended_first)
{
    SCRATCH s = scratch_new();
    AUTO_BUF struct buf log = {0};
    struct sink *sink;

    spill(scratch_path(&s, "log"), "{\"torn", 6);
    sink = start(&s, to_fd(open_log(&s), 1));
    scratch_block(&s, 1, 1);
    finish(sink);
    log = slurp(scratch_path(&s, "log"));
    assert_true(starts_with(log.data, "{\"torn\n{\"class_uid\""));
}

TEST(a_stalled_pipe_holds_only_the_sink_and_loses_nothing)
{
    SCRATCH s = scratch_new();
    AUTO_CLOSE int raised = eventfd(0, EFD_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *long_path = xasprintf("%100000s", "");
    struct received got = {0};
    struct sink_options options;
    struct sink *sink;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    options = to_fd(ends[1], 1);
    options.notify_fd = raised;
    sink = start(&s, options);
    scratch_add(&s, 1, (struct event){.type = EVENT_FILE, .target = text_of(long_path)});
    for (int i = 0; i < 100; i++)
        assert_int_equal(scratch_block(&s, 1, 30), 0);
    assert_int_equal(status_of(sink).state, SINK_BEHIND);
    assert_true(status_of(sink).backlog == 3001 && status_of(sink).backlog_age > 0);

    for (struct pollfd ready[] = {{ends[0], POLLIN, 0}, {raised, POLLIN, 0}};
         poll(ready, 2, 60000) > 0 && ready[0].revents;)
        text.size += (size_t)read(ends[0], buf_reserve(&text, 65536), 65536);
    assert_true(status_of(sink).state == SINK_CAUGHT_UP && !status_of(sink).backlog);
    finish(sink);
    assert_int_equal(read_fd(ends[0], 1 << 30, &text), 0);
    receive_text(&got, &text);
    assert_true(got.events == 3001 && !got.repeats);
    close(ends[0]);
}

TEST(a_sink_on_a_stalled_pipe_stops_and_lets_go_of_it)
{
    SCRATCH s = scratch_new();
    struct sink *sink;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    sink = start(&s, to_fd(ends[1], 1));
    scratch_block(&s, 1, 1000);
    assert_int_equal(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 60000), 1);
    sink_stop(sink, 1);
    assert_int_equal(poll(&(struct pollfd){ends[0], 0, 0}, 1, 60000), 1);
    close(ends[0]);
}

TEST(a_pipe_with_no_reader_fails_for_good)
{
    SCRATCH s = scratch_new();
    struct sink_status status;
    struct sink *sink;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    sink = start(&s, to_fd(ends[1], 1));
    scratch_block(&s, 1, 1);
    WAIT_UNTIL((status = status_of(sink)).state == SINK_FAILED);
    assert_has(status.error.message, "Broken pipe");
    sink_stop(sink, 60000);
}

/* The kernel clears the bit on a write, unless the writer has CAP_FSETID as root does. */
TEST(writes_have_none_of_roots_capabilities)
{
    SCRATCH s = scratch_new();
    int fd = open_log(&s);
    struct stat status;
    struct sink *sink;

    assert_int_equal(chmod(scratch_path(&s, "log"), 04755), 0);
    sink = start(&s, to_fd(fd, 1));
    scratch_block(&s, 1, 1);
    finish(sink);
    assert_int_equal(stat(scratch_path(&s, "log"), &status), 0);
    assert_true(status.st_size > 0 && !(status.st_mode & S_ISUID));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_runs_append_their_own_sessions_to_one_file),
        cmocka_unit_test(an_idle_session_is_not_overtaken_by_retention),
        cmocka_unit_test(a_line_that_another_run_left_torn_is_ended_first),
        cmocka_unit_test(a_stalled_pipe_holds_only_the_sink_and_loses_nothing),
        cmocka_unit_test(a_sink_on_a_stalled_pipe_stops_and_lets_go_of_it),
        cmocka_unit_test(a_pipe_with_no_reader_fails_for_good),
        cmocka_unit_test(writes_have_none_of_roots_capabilities),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
