#include "base/clock.h"
#include "event/event.h"
#include "ingest/ingest.h"
#include "rig.h"

static void swap(size_t a, size_t b)
{
    struct pk_record *record = rig.ring[a];

    rig.ring[a] = rig.ring[b];
    rig.ring[b] = record;
}

static uint64_t announced(void)
{
    uint64_t count = 0;

    for (size_t i = 0; i < rig.count; i++)
        count += rig.events[i]->type == EVENT_LOSS ? rig.events[i]->count : 0;
    return count;
}

TEST(records_and_made_events_share_one_order)
{
    queue_file(SHELL, PK_FILE_OPEN, "/a");
    ingest_emit(rig.session, &(struct event){.type = EVENT_STATUS, .message = text_of("frozen")});
    with_verdict(queue_file(SHELL, PK_FILE_OPEN, "/b"), "cred.aws", PK_DENIED);
    swap(1, 2);
    assert_int_equal(ingest_timeout(rig.ingest), 0);
    assert_int_equal(collect().events, 4);
    assert_numbered_in_order();
    assert_text(rig.events[2]->message, "frozen");
    assert_text(rig.events[2]->policy_hash, "aa");
    assert_int_equal(rig.events[4]->type, EVENT_FINDING);
    assert_true(ingest_timeout(rig.ingest) > 100);
}

TEST(a_hole_is_read_again_within_the_poll)
{
    queue_file(SHELL, PK_FILE_OPEN, "/a");
    queue_file(SHELL, PK_FILE_OPEN, "/b");
    swap(1, 2);
    rig.read_limit = 1;
    assert_true(collect().commit);
    assert_numbered_in_order();
}

TEST(a_stalled_record_holds_the_ring_only_briefly)
{
    unsigned polls = 1;

    queue_file(SHELL, PK_FILE_OPEN, "/slow");
    queue_file(SHELL, PK_FILE_OPEN, "/quick");
    swap(1, 2);
    rig.readable = 2;
    while (!collect().commit)
        assert_in_range(++polls, 2, 4);
    assert_int_equal(polls, 4);
    assert_int_equal(rig.count, 1);
    assert_in_range(ingest_timeout(rig.ingest), 1, 5);
    rig.readable = SIZE_MAX;
    collect();
    assert_numbered_in_order();
    assert_text(last(EVENT_FILE, NULL)->target, "/quick");
}

TEST(a_restart_skips_what_was_stored)
{
    for (int i = 0; i < 4; i++)
        queue_file(SHELL, PK_FILE_OPEN, "/a");
    ingest_poll(rig.ingest);
    restart(3);
    assert_int_equal(collect().events, 2);
    assert_numbered_in_order();
    assert_text(last(EVENT_FILE, NULL)->process->path, "/bin/sh");
    assert_int_equal(ingest_session_counters(rig.session)->events, 5);
    assert_int_equal(ingest_counters(rig.ingest)->events, 2);
}

TEST(a_number_that_died_with_a_collector_is_announced)
{
    ingest_emit(rig.session, &(struct event){.type = EVENT_STATUS});
    queue_file(SHELL, PK_FILE_OPEN, "/a");
    restart(1);
    assert_int_equal(collect().events, 0);
    wait_seconds(1);
    assert_numbered_in_order();
    assert_text(event_field_text(rig.events[1], FIELD_GAP_REASON), "collector");
    assert_int_equal(announced(), 1);
}

TEST(a_flush_ends_even_if_the_last_number_is_missing)
{
    ingest_emit(rig.session, &(struct event){.type = EVENT_STATUS});
    restart(1);
    ingest_session_flush(rig.session);
    collect();
    assert_false(ingest_session_flushed(rig.session));
    wait_seconds(1);
    assert_true(ingest_session_flushed(rig.session));
    assert_numbered_in_order();
}

TEST(events_that_retention_removed_are_no_loss)
{
    queue_file(SHELL, PK_FILE_OPEN, "/a");
    restart(0);
    wait_seconds(1);
    assert_int_equal(rig.count, 1);
    assert_int_equal(announced(), 0);
}

TEST(a_loss_is_announced_once_across_a_crash)
{
    for (size_t stored = 0; stored < 2; stored++) {
        size_t before = rig.count;

        rig.live.lost[PK_LOSS_ACTIVITY_RING] += 812;
        ingest_session_flush(rig.session);
        ingest_poll(rig.ingest);
        assert_int_equal(last(EVENT_LOSS, NULL)->count, 812);
        assert_int_equal(rig.live.announced[PK_LOSS_ACTIVITY_RING], 812 * stored);
        restart(before + stored);
        wait_seconds(2);
        assert_int_equal(rig.live.announced[PK_LOSS_ACTIVITY_RING], 812 * (stored + 1));
    }
    /* The one more is the loss event that was not stored. */
    assert_int_equal(announced(), 2 * 812 + 1);
    assert_numbered_in_order();
}

TEST(malformed_records_become_losses)
{
    queue_file(SHELL, PK_FILE_OPEN, "/a")->text_size[1] = 9;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->size = 3;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->size = UINT16_MAX;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->type = 99;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->layer = PK_LAYERS_MAX;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->outcome = 9;
    queue_file(SHELL, PK_FILE_OPEN, "/a")->sequence = UINT64_MAX;
    rig.live.sequence--;
    collect();
    flush();
    assert_int_equal(count_of(EVENT_FILE, NULL), 0);
    assert_int_equal(announced(), 7);
    assert_numbered_in_order();
}

TEST(the_collector_is_told_what_to_act_on)
{
    queue(PK_EMPTY, 0);
    queue_dns("a.example", NULL)->flags = PK_FLAG_DESTROY;
    queue(PK_TASK_LIMIT, SHELL)->outcome = PK_DENIED;
    queue_dns("b.example", NULL);
    collect();
    assert_int_equal(rig.actions, 3);
    assert_int_equal(last(EVENT_FINDING, "limit.tasks")->related_type, EVENT_STATUS);
    assert_numbered_in_order();
}

/* Shuffled rings, short reads, stalls, losses, and crashes before and after the journal's write. */
TEST(every_record_is_delivered_once_whatever_happens)
{
    unsigned seed = 7;
    size_t files = 0, stored = rig.count;

    for (int round = 0; round < 400; round++) {
        size_t first = rig.queued, count = (size_t)rand_r(&seed) % 12;

        for (size_t i = 0; i < count; i++, files++) {
            struct pk_record *record = queue_file(SHELL, PK_FILE_OPEN, i % 2 ? "/a" : "/b");

            if (rand_r(&seed) % 4 == 0)
                with_verdict(record, "cred.aws", PK_DENIED);
            swap(first + i, first + (size_t)rand_r(&seed) % (i + 1));
        }
        rig.live.lost[PK_LOSS_ALERT_RING] += rand_r(&seed) % 8 == 0;
        rig.read_limit = 4 + (size_t)rand_r(&seed) % 20;
        rig.now += 300 * NS_PER_MS;
        if (rand_r(&seed) % 10 == 0) {
            ingest_poll(rig.ingest);
            restart(rand_r(&seed) % 2 ? rig.count : stored);
            rig.read_limit = SIZE_MAX;
            wait_seconds(2);
        }
        collect();
        stored = rig.count;
    }
    rig.read_limit = SIZE_MAX;
    flush();
    assert_numbered_in_order();
    assert_int_equal(count_of(EVENT_FILE, NULL), files);
    assert_int_equal(ingest_session_counters(rig.session)->findings, 2);
    assert_int_equal(ingest_session_counters(rig.session)->lost[PK_LOSS_ALERT_RING],
                     rig.live.lost[PK_LOSS_ALERT_RING]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(records_and_made_events_share_one_order),
        RIG_TEST(a_hole_is_read_again_within_the_poll),
        RIG_TEST(a_stalled_record_holds_the_ring_only_briefly),
        RIG_TEST(a_restart_skips_what_was_stored),
        RIG_TEST(a_number_that_died_with_a_collector_is_announced),
        RIG_TEST(a_flush_ends_even_if_the_last_number_is_missing),
        RIG_TEST(events_that_retention_removed_are_no_loss),
        RIG_TEST(a_loss_is_announced_once_across_a_crash),
        RIG_TEST(malformed_records_become_losses),
        RIG_TEST(the_collector_is_told_what_to_act_on),
        RIG_TEST(every_record_is_delivered_once_whatever_happens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
