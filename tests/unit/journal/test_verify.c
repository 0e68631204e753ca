#include "../scratch.h"
#include "base/mem.h"
#include "journal/bundle.h"
#include "journal/journal.h"
#include "journal/reader.h"
#include "journal/verify.h"

#define SEGMENT "journal/0000000000000000.pkj"
#define FIXTURE SOURCE_DIR "/tests/fixtures/journal-1"

/* Blocks 0 to 3 hold events of sessions 1, 2 and 11; block 4 is the checkpoint. */
static struct scratch small_journal(void)
{
    struct scratch s = scratch_new();

    scratch_add(&s, 1, (struct event){.type = EVENT_START});
    scratch_block(&s, 2, 3);
    scratch_block(&s, 2, 3);
    scratch_block(&s, 11, 3);
    scratch_add(&s, 1, (struct event){.type = EVENT_STOP});
    scratch_block(&s, 2, 3);
    scratch_close(&s);
    return s;
}

/* The first problem, or the reason that it could not be checked, or "". */
static const char *problem_with(const char *path, struct verification given)
{
    static struct error error;

    if (verify_journal(path, &given, &error) == 0)
        error_format(&error, 0, "%s", given.problem_count ? given.problems[0] : "");
    verification_free(&given);
    return error.message;
}

static const char *problem(const char *path)
{
    return problem_with(path, (struct verification){0});
}

static size_t offset_of(const struct buf *segment, unsigned block)
{
    const char *at = segment->data;

    for (unsigned i = 0; at && i <= block; i++)
        at = memmem(at + 1, segment->size - (size_t)(at + 1 - segment->data), BLOCK_MAGIC, 4);
    return at ? (size_t)(at - segment->data) : segment->size;
}

/* `blocks` is their new order, as digits. */
static void rearrange(struct scratch *s, const struct buf *segment, const char *blocks)
{
    AUTO_BUF struct buf out = {0};

    buf_append(&out, segment->data, offset_of(segment, 0));
    for (; *blocks; blocks++) {
        size_t start = offset_of(segment, *blocks - '0');

        buf_append(&out, segment->data + start, offset_of(segment, *blocks - '0' + 1) - start);
    }
    spill(scratch_path(s, SEGMENT), out.data, out.size);
}

static uint64_t count_readable(const char *path, uint64_t session)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event;
    uint64_t count = 0;
    int r = journal_reader_open(path, &(struct journal_filter){.session = session}, &reader, NULL);

    assert_int_equal(r, 0);
    while ((r = journal_read(reader, &event, NULL)) > 0 || r == -EBADMSG)
        count += r > 0;
    return count;
}

static void assert_any_change_is_found(const char *path, const char *checked)
{
    AUTO_BUF struct buf whole = slurp(path);
    uint64_t all = count_readable(checked, 0);

    assert_string_equal(problem(checked), "");
    for (size_t at = 0; at < whole.size; at++) {
        whole.data[at] = (char)(whole.data[at] ^ 1 << at % 8);
        spill(path, whole.data, whole.size);
        assert_has(problem(checked), checked);
        assert_true(at < sizeof(struct segment_header) || count_readable(checked, 0) + 4 >= all);
        whole.data[at] = (char)(whole.data[at] ^ 1 << at % 8);

        spill(path, whole.data, at);
        assert_has(problem(checked), checked);
    }
}

TEST(a_journal_changed_or_cut_at_any_offset_fails_and_the_rest_reads)
{
    SCRATCH s = small_journal();

    assert_any_change_is_found(scratch_path(&s, SEGMENT), s.folder);
}

TEST(each_kind_of_tampering_is_named_with_its_place)
{
    static const char *const cases[][2] = {
        {"01234", ""},
        {"0134", "blocks 2 to 2 (3 events) are missing"},
        {"1234", "blocks 0 to 0 (4 events) are missing"},
        {"02134", "blocks 1 to 1 (3 events) are missing"},
        {"011234", "block 1 is out of order"},
        {"012", "is cut off: it ends after 3 blocks"},
    };
    SCRATCH s = small_journal();
    AUTO_BUF struct buf segment = slurp(scratch_path(&s, SEGMENT));

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        rearrange(&s, &segment, cases[i][0]);
        assert_has(problem(s.folder), cases[i][1]);
    }
    rearrange(&s, &segment, "01234");
    unlink(scratch_path(&s, "journal/head"));
    assert_has(problem(s.folder), "head is missing");
    segment.data[offset_of(&segment, 2) - 1] ^= 1;
    rearrange(&s, &segment, "01234");
    assert_has(problem(s.folder), "events 4 to 6 of s-000000000002, in block 1, were edited");
}

TEST(an_edit_with_fresh_hashes_breaks_the_chain_or_the_signature)
{
    SCRATCH s = small_journal();
    AUTO_BUF struct buf segment = slurp(scratch_path(&s, SEGMENT));
    uint8_t previous[HASH_SIZE];

    for (unsigned block = 1; block <= 4; block++) {
        char *bytes = segment.data + offset_of(&segment, block);
        struct block_header header;

        memcpy(&header, bytes, sizeof(header));
        if (block == 1)
            header.written++;
        else
            memcpy(header.previous, previous, HASH_SIZE);
        block_hash(memcpy(bytes, &header, sizeof(header)), header.part_count, previous);
        memcpy(bytes + offsetof(struct block_header, hash), previous, HASH_SIZE);
        rearrange(&s, &segment, "01234");
        assert_has(problem(s.folder), block < 4 ? "does not follow from the one before"
                                                : "blocks 0 to 3 was rewritten");
    }
}

static struct checkpoint head_of(struct scratch *s)
{
    AUTO_CLOSE int folder = open(scratch_path(s, "journal"), O_RDONLY | O_CLOEXEC);
    struct checkpoint head;

    assert_true(checkpoint_read_head(folder, &head));
    return head;
}

TEST(a_rewrite_with_the_host_key_is_found_by_a_checkpoint_from_elsewhere)
{
    SCRATCH s = small_journal();
    AUTO_BUF struct buf segment = slurp(scratch_path(&s, SEGMENT));
    const struct checkpoint witness = head_of(&s);
    const struct verification given = {.trusted_checkpoints = &witness, .trusted_count = 1};

    assert_string_equal(problem_with(s.folder, given), "");
    rearrange(&s, &segment, "0");
    unlink(scratch_path(&s, "journal/head"));
    for (int blocks = 0; blocks < 2; blocks++) {
        scratch_open(&s);
        scratch_block(&s, 3, 1);
        scratch_close(&s);
        assert_string_equal(problem(s.folder), "");
        assert_has(problem_with(s.folder, given), blocks ? "was rewritten" : "is cut off");
    }

    unlink(scratch_path(&s, SEGMENT));
    unlink(scratch_path(&s, "journal/head"));
    scratch_open(&s);
    scratch_block(&s, 4, 1);
    scratch_close(&s);
    assert_has(problem_with(s.folder, given), "replaced whole");
}

TEST(another_key_is_refused)
{
    SCRATCH s = small_journal();
    AUTO_BUF struct buf pem = slurp(scratch_path(&s, "journal/key.pub"));
    struct verification given = {.key_given = true, .key_known = true};

    assert_true(public_key_parse((struct text){pem.data, pem.size}, given.key));
    assert_string_equal(problem_with(s.folder, given), "");
    given.key[0] ^= 1;
    assert_has(problem_with(s.folder, given), "another key than the one given");
}

TEST(a_restart_does_not_launder_a_removal)
{
    SCRATCH cut = small_journal();
    SCRATCH beheaded = scratch_with((struct journal_options){.segment_bytes = 1});
    AUTO_BUF struct buf segment = slurp(scratch_path(&cut, SEGMENT));

    rearrange(&cut, &segment, "01");
    scratch_open(&cut);
    scratch_close(&cut);
    assert_has(problem(cut.folder), "events were gone");

    scratch_block(&beheaded, 1, 1);
    scratch_block(&beheaded, 1, 1);
    scratch_close(&beheaded);
    unlink(scratch_path(&beheaded, SEGMENT));
    scratch_open(&beheaded);
    scratch_block(&beheaded, 1, 1);
    scratch_close(&beheaded);
    assert_has(problem(beheaded.folder), "which retention did not remove");
}

TEST(a_bundle_has_one_session_and_verifies_alone)
{
    SCRATCH s = small_journal();
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;
    const char *path = scratch_path(&s, "bundle");
    AUTO_FCLOSE FILE *out = fopen(path, "we");
    struct bundle_plan plan;
    struct error error;

    assert_ok(scanner_open(&scanner, s.folder, &error));
    assert_int_equal(bundle_plan(&scanner, 9, &plan, &error), -ENOENT);
    assert_ok(bundle_plan(&scanner, 1, &plan, &error));
    assert_true(plan.events == 5 && plan.is_signed && plan.started && plan.ended);
    assert_ok(bundle_write(&scanner, &plan, out, &error));
    assert_int_equal(count_readable(path, 1), 5);
    assert_int_equal(count_readable(path, 2), 0);
    assert_any_change_is_found(path, path);
}

TEST(a_later_format_is_refused_by_name)
{
    SCRATCH s = small_journal();
    AUTO_BUF struct buf segment = slurp(scratch_path(&s, SEGMENT));
    struct segment_header *header = (struct segment_header *)segment.data;

    header->format = 3;
    segment_header_hash(header, header->hash);
    rearrange(&s, &segment, "01234");
    assert_has(problem(s.folder), "has format 3, and this picket reads formats up to 2");
}

/* tests/e2e/test_events.py checks what it holds. */
TEST(format_1_still_verifies)
{
    assert_string_equal(problem(FIXTURE), "");
    assert_int_equal(count_readable(FIXTURE, 0), 22);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_journal_changed_or_cut_at_any_offset_fails_and_the_rest_reads),
        cmocka_unit_test(each_kind_of_tampering_is_named_with_its_place),
        cmocka_unit_test(an_edit_with_fresh_hashes_breaks_the_chain_or_the_signature),
        cmocka_unit_test(a_rewrite_with_the_host_key_is_found_by_a_checkpoint_from_elsewhere),
        cmocka_unit_test(another_key_is_refused),
        cmocka_unit_test(a_restart_does_not_launder_a_removal),
        cmocka_unit_test(a_bundle_has_one_session_and_verifies_alone),
        cmocka_unit_test(a_later_format_is_refused_by_name),
        cmocka_unit_test(format_1_still_verifies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
