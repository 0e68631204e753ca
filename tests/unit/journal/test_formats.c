/* Format 1 as it was released, and format 2 as a later picket might write it. */
#include <openssl/evp.h>

#include "../scratch.h"
#include "base/mem.h"
#include "journal/bundle.h"
#include "journal/journal.h"
#include "journal/reader.h"
#include "journal/verify.h"

#define FIXTURE SOURCE_DIR "/tests/fixtures/journal/"
#define LAST_OLD_SEGMENT "journal/0000000000000005.pkj"

enum {
    OLD_EVENTS = 38,
    OLD_SESSION = 0xa1,
};

static void copy_in(struct scratch *s, const char *name)
{
    AUTO_FREE char *path = xasprintf(FIXTURE "state/%s", name);
    AUTO_BUF struct buf bytes = slurp(path);

    spill(scratch_path(s, name), bytes.data, bytes.size);
}

/* Returns a copy of the fixture, open for writing under the fixture's key. */
static struct scratch released_journal(struct journal_options options)
{
    struct scratch s = scratch_with(options);
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (uint8_t[32]){0}, 32);
    AUTO_CLOSE int fd = open(scratch_path(&s, "journal.key"), O_WRONLY | O_TRUNC | O_CLOEXEC);

    scratch_close(&s);
    assert_int_equal(signing_key_save(fd, key), 0);
    signing_key_free(key);
    copy_in(&s, "journal/0000000000000000.pkj");
    copy_in(&s, LAST_OLD_SEGMENT);
    copy_in(&s, "journal/head");
    copy_in(&s, "journal/key.pub");
    scratch_open(&s);
    return s;
}

/* Returns the number of events. */
static uint64_t verified(const char *path)
{
    CLEANUP(verification_free) struct verification result = {.key_given = true, .key_known = true};
    AUTO_BUF struct buf key = slurp(FIXTURE "state/journal/key.pub");
    struct error error;

    assert_true(public_key_parse((struct text){key.data, key.size}, result.key));
    assert_ok(verify_journal(path, &result, &error));
    if (result.problem_count)
        fail_msg("%s", result.problems[0]);
    return result.events;
}

static size_t count_events(const char *path, struct journal_filter filter)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event;
    struct error error;
    size_t count = 0;
    int r;

    assert_ok(journal_reader_open(path, &filter, &reader, &error));
    while ((r = journal_read(reader, &event, &error)) > 0)
        count++;
    assert_ok(r);
    return count;
}

static uint32_t format_of(const char *path)
{
    AUTO_BUF struct buf bytes = slurp(path);

    return ((const struct segment_header *)bytes.data)->format;
}

TEST(format_2_continues_format_1_in_a_new_segment)
{
    SCRATCH s = released_journal((struct journal_options){0});
    AUTO_BUF struct buf before = slurp(FIXTURE "state/" LAST_OLD_SEGMENT), after = {0};
    struct journal_incident incident;
    struct journal_stats stats;
    char name[SEGMENT_NAME_SIZE];
    AUTO_FREE char *next = NULL;

    assert_false(journal_next_incident(s.journal, &incident));
    journal_stats(s.journal, &stats);
    assert_int_equal(stats.events, OLD_EVENTS);
    assert_int_equal(scratch_block(&s, 1, 5), 0);
    scratch_close(&s);

    after = slurp(scratch_path(&s, LAST_OLD_SEGMENT));
    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.data, before.data, before.size);
    next = xasprintf("journal/%s", segment_name(stats.blocks, name));
    assert_int_equal(format_of(scratch_path(&s, LAST_OLD_SEGMENT)), 1);
    assert_int_equal(format_of(scratch_path(&s, next)), 2);
    assert_int_equal(verified(s.folder), OLD_EVENTS + 5 + 1);
}

TEST(a_bundle_can_hold_both_formats)
{
    SCRATCH s = released_journal((struct journal_options){0});
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    const struct event_session session = sample_session(OLD_SESSION, 0);
    const struct journal_filter filter = {.session = OLD_SESSION};
    size_t old = count_events(s.folder, filter);
    const char *path = scratch_path(&s, "bundle");
    FILE *out = fopen(path, "we");
    struct bundle_plan plan;
    struct error error;

    journal_add(s.journal, &(struct event){
                               .type = EVENT_STOP,
                               .session = &session,
                               .sequence = journal_last_sequence(s.journal, OLD_SESSION) + 1,
                           });
    scratch_close(&s);
    assert_ok(scanner_open(&scanner, s.folder, &error));
    assert_ok(bundle_plan(&scanner, OLD_SESSION, &plan, &error));
    assert_ok(bundle_write(&scanner, &plan, out, &error));
    fclose(out);
    assert_int_equal(count_events(path, filter), old + 1);
    assert_int_equal(verified(path), OLD_EVENTS + 2);
}

TEST(a_thinned_segment_keeps_findings_of_format_1)
{
    SCRATCH s = released_journal((struct journal_options){.max_bytes = 80000});
    const struct journal_filter findings = {.types = 1U << EVENT_FINDING};

    for (int i = 0; i < 400; i++)
        scratch_block(&s, 1, 10);
    scratch_close(&s);
    assert_int_equal(format_of(scratch_path(&s, LAST_OLD_SEGMENT)), 2);
    assert_int_equal(count_events(s.folder, findings), 2);
    assert_true(verified(s.folder) > 0);
}

TEST(every_plain_member_of_the_schema_is_stored)
{
    SCRATCH s = scratch_new();
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    struct event_session session = {.id = 1};
    struct event_process process = {0};
    struct event event = {.type = EVENT_FILE, .session = &session, .process = &process};
    const struct event *stored;
    struct error error;

    set_plain_members(&event, MEMBERS(event));
    set_plain_members(&process, MEMBERS(process));
    set_plain_members(&session, MEMBERS(session));
    set_plain_members(&session.workload, MEMBERS(workload));
    journal_add(s.journal, &event);
    assert_ok(journal_commit(s.journal, &error));
    assert_ok(journal_reader_open(s.folder, NULL, &reader, &error));
    assert_int_equal(journal_read(reader, &stored, &error), 1);
    assert_same_event(&event, stored);
}

/* Tags as bytes: 4 * id + wire type. The ids from 1000 on take two bytes, and are unknown. */
#define UNKNOWN_NUMBER "\xa0\x1f\xff\x01"
#define UNKNOWN_BYTES "\xa5\x1f\x03\x00\x00\x00"
#define UNKNOWN UNKNOWN_NUMBER UNKNOWN_BYTES
#define UNKNOWN_PROCESS "\xaa\x1f"
#define END "\x00"
#define NEXT_EVENT "\x02\x02"
#define TYPE_FILE "\x10\x03"

static int decode(struct decoded *out, uint16_t count, struct text raw)
{
    return decode_raw_part(out, &(struct part_entry){.count = count, .tagged = true}, raw);
}

TEST(a_reader_skips_unknown_ids_in_every_struct)
{
    CLEANUP(decoded_free) struct decoded out = {0};
    // clang-format off
    const struct text raw = TEXT(
        UNKNOWN "\x04\x07" END                                       /* session: uid 7 */
        UNKNOWN "\x19\x01u" END                                      /* workload: unit */
        NEXT_EVENT UNKNOWN TYPE_FILE "\x50\x01"                      /* an event with one field */
        UNKNOWN_PROCESS "\x01" UNKNOWN "\x0c\x09" END END            /* a new process: pid 9 */
        UNKNOWN "\x04\x01" "\x09\x01n" "\x0c\x05" END                /* the field: n is 5 */
        NEXT_EVENT "\x50\x00" "\x0a\x02" UNKNOWN "\x05\x02/x" END);  /* an event of that process */
    // clang-format on
    const struct event *first, *second;

    assert_int_equal(decode(&out, 2, raw), 0);
    first = &out.events[0].event;
    second = &out.events[1].event;
    assert_int_equal(first->session->uid, 7);
    assert_true(text_equal(first->session->workload.unit, TEXT("u")));
    assert_true(first->type == EVENT_FILE && !first->process && first->field_count == 1);
    assert_true(text_equal(first->fields[0].name, TEXT("n")) && first->fields[0].number == 5);
    assert_true(second->type == EVENT_FILE && second->sequence == 2 && second->process->pid == 9);
    assert_true(text_equal(second->target, TEXT("/x")));
}

TEST(a_malformed_struct_is_refused)
{
    // clang-format off
    const struct text sound = TEXT(END END NEXT_EVENT TYPE_FILE END), malformed[] = {
        TEXT(END END NEXT_EVENT TYPE_FILE),                         /* it has no end */
        TEXT(END END NEXT_EVENT TYPE_FILE "\x04\x00" END),          /* a number for a text */
        TEXT(END END NEXT_EVENT TYPE_FILE "\xa3\x1f\x00" END),      /* no such wire type */
        TEXT(END END NEXT_EVENT TYPE_FILE "\x5c\x02" END),          /* a bool of 2 */
        TEXT(END END NEXT_EVENT TYPE_FILE "\xa5\x1f\x7f" END),      /* bytes past the end */
        TEXT(END END NEXT_EVENT "\x10\x7f" END),                    /* no such event type */
        TEXT(UNKNOWN_PROCESS "\x00" END END NEXT_EVENT TYPE_FILE END), /* a process in a session */
    };
    // clang-format on
    CLEANUP(decoded_free) struct decoded out = {0};

    assert_int_equal(decode(&out, 1, sound), 0);
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        assert_int_equal(decode(&out, 1, malformed[i]), -EBADMSG);
    assert_int_equal(out.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_2_continues_format_1_in_a_new_segment),
        cmocka_unit_test(a_bundle_can_hold_both_formats),
        cmocka_unit_test(a_thinned_segment_keeps_findings_of_format_1),
        cmocka_unit_test(every_plain_member_of_the_schema_is_stored),
        cmocka_unit_test(a_reader_skips_unknown_ids_in_every_struct),
        cmocka_unit_test(a_malformed_struct_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
