#include "../scratch.h"
#include "base/clock.h"
#include "journal/journal.h"
#include "journal/query.h"

enum {
    ASKER = 1000,
    OTHER = 1001,
};

static void add_start(struct scratch *s, struct event_session session)
{
    journal_add(s->journal, &(struct event){.type = EVENT_START,
                                            .session = &session,
                                            .sequence = ++s->sequences[session.id],
                                            .time = clock_ns(CLOCK_REALTIME)});
    assert_true(journal_commit(s->journal, NULL) >= 0);
}

static int answer_to(struct scratch *s, struct journal_query query, int fd)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;

    assert_int_equal(scanner_open(&scanner, s->folder, NULL), 0);
    return journal_query_answer(&scanner, &query, ASKER, fd, 10);
}

/* The answer in words: "=ID" for the session, an id for each part, and "(DAMAGE)". */
static struct buf ask(struct scratch *s, struct journal_query query)
{
    const char *path = scratch_path(s, "answer");
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    AUTO_BUF struct buf bytes = {0};
    struct query_frame frame;
    struct buf words = {0};

    assert_int_equal(answer_to(s, query, fd), 0);
    bytes = slurp(path);
    for (size_t at = 0; at < bytes.size; at += frame.size) {
        uint64_t id;

        memcpy(&frame, bytes.data + at, sizeof(frame));
        at += sizeof(frame);
        if (frame.kind == FRAME_DAMAGE)
            buf_printf(&words, " (%.*s)", (int)frame.size, bytes.data + at);
        if (frame.kind != FRAME_SESSION && frame.kind != FRAME_PART)
            continue;
        memcpy(&id, bytes.data + at, sizeof(id));
        buf_printf(&words, "%c%u", frame.kind == FRAME_SESSION ? '=' : ' ', (unsigned)id);
    }
    return words;
}

static void assert_answer(struct scratch *s, struct journal_query query, const char *expected)
{
    AUTO_BUF struct buf words = ask(s, query);

    assert_string_equal(buf_string(&words), expected);
}

/* The last byte of a segment is in the payload of its last part. */
static void damage_last_part(struct scratch *s)
{
    const char *path = scratch_path(s, "journal/0000000000000000.pkj");
    AUTO_BUF struct buf bytes = slurp(path);

    bytes.data[bytes.size - 1] ^= 1;
    spill(path, bytes.data, bytes.size);
}

TEST(nested_sessions_belong_to_the_user_above_but_not_the_reverse)
{
    SCRATCH s = scratch_new();

    add_start(&s, (struct event_session){.id = 1, .uid = ASKER});
    add_start(&s, (struct event_session){.id = 2, .uid = OTHER, .ancestors = {1}});
    add_start(&s, (struct event_session){.id = 3, .uid = OTHER});
    assert_answer(&s, (struct journal_query){.flags = QUERY_LAST}, "=1 1 2");
    add_start(&s, (struct event_session){.id = 4, .uid = ASKER, .ancestors = {3}});
    add_start(&s, (struct event_session){.id = 5, .uid = ASKER, .host = true});
    assert_answer(&s, (struct journal_query){0}, "=0 1 2 4");
    assert_answer(&s, (struct journal_query){.flags = QUERY_LAST}, "=4 4");
    assert_answer(&s, (struct journal_query){.session = 2}, "=2 2");
    for (uint64_t id = 5; id <= 6; id++)
        assert_answer(&s, (struct journal_query){.session = id}, "=0");
    assert_answer(&s, (struct journal_query){.session = 3}, "=0");
}

TEST(damage_names_only_the_users_sessions)
{
    SCRATCH s = scratch_new();
    AUTO_BUF struct buf words = {0};

    add_start(&s, (struct event_session){.id = 2, .uid = OTHER});
    damage_last_part(&s);
    assert_answer(&s, (struct journal_query){.session = 2}, "=0");
    assert_answer(&s, (struct journal_query){0},
                  "=0 (a part of the journal is too damaged to tell whose it is)");
    add_start(&s, (struct event_session){.id = 2, .uid = OTHER});
    assert_answer(&s, (struct journal_query){0}, "=0");

    add_start(&s, (struct event_session){.id = 1, .uid = ASKER});
    damage_last_part(&s);
    add_start(&s, (struct event_session){.id = 1, .uid = ASKER});
    words = ask(&s, (struct journal_query){.session = 1});
    assert_has(buf_string(&words), "events 1 to 1 of s-000000000001");
    assert_has(buf_string(&words), "were edited or damaged) 1");
}

TEST(a_reader_that_takes_nothing_is_given_up)
{
    SCRATCH s = scratch_new();
    int ends[2];

    assert_int_equal(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
    for (int room = fcntl(ends[1], F_SETPIPE_SZ, 1); room > 0;
         room -= (int)sizeof(struct part_entry))
        add_start(&s, (struct event_session){.id = 1, .uid = ASKER});
    assert_int_equal(answer_to(&s, (struct journal_query){.flags = QUERY_FOLLOW}, ends[1]),
                     -ETIMEDOUT);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_sessions_belong_to_the_user_above_but_not_the_reverse),
        cmocka_unit_test(damage_names_only_the_users_sessions),
        cmocka_unit_test(a_reader_that_takes_nothing_is_given_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
