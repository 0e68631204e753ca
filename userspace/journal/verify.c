#include "journal/verify.h"

#include <inttypes.h>

#include "base/mem.h"
#include "event/names.h"
#include "journal/scanner.h"

struct walk {
    struct verification *result;
    struct scanner scanner;
    struct decoded block;
    struct journal_position first, end;
    struct checkpoint latest;               /* its `time` is 0 before the first */
    uint64_t agreed;                        /* blocks that match a trusted checkpoint */
    struct checkpoint *trusted_checkpoints; /* of this journal, by rising block */
    size_t trusted_count, next_trusted;
    bool has_first;
    bool ended; /* the bundle's session */
};

static void fail_at(struct walk *walk, const char *what)
{
    struct error place;

    scanner_blame(&walk->scanner, walk->scanner.at.offset, &place, "block %" PRIu64 ": %s",
                  walk->scanner.header.number, what);
    verification_fail(walk->result, "%s", place.message);
}

static void check_checkpoint(struct walk *walk, const struct checkpoint *checkpoint)
{
    const struct block_header *header = &walk->scanner.header;

    if (checkpoint->blocks != header->number || checkpoint->events != header->events ||
        memcmp(checkpoint->hash, header->previous, HASH_SIZE) != 0) {
        AUTO_FREE char *what =
            xasprintf("its checkpoint signed other contents: something in blocks %" PRIu64
                      " to %" PRIu64 " was rewritten",
                      MAX_OF(walk->latest.blocks, walk->first.block), header->number - 1);

        fail_at(walk, what);
    } else if (memcmp(checkpoint->journal, walk->scanner.segment.journal, JOURNAL_ID_SIZE) != 0 &&
               walk->scanner.segment.format) {
        fail_at(walk, "its checkpoint belongs to another journal");
    }
    walk->latest = *checkpoint;
    walk->result->unsigned_events = 0;
    walk->result->key_known = true;
    memcpy(walk->result->key, checkpoint->key, PUBLIC_KEY_SIZE);
}

static void note_first(struct walk *walk, struct journal_position first)
{
    if (!walk->has_first)
        walk->first = first;
    walk->has_first = true;
}

/* The signature covers the segment's digest, and the scanner checks the blocks against that. */
static void check_thinned(const struct scanner *scanner, void *context)
{
    struct walk *walk = context;
    struct verification *result = walk->result;
    const struct thinned_header *header = &scanner->thinned;
    struct error fault;

    note_first(walk, segment_start(&scanner->segment));
    result->thinned_events = header->end_events;
    table_free_values(&result->numbers);
    if (thinned_is_signed(header) &&
        (!result->key_known || memcmp(header->key, result->key, PUBLIC_KEY_SIZE) == 0)) {
        result->key_known = true;
        memcpy(result->key, header->key, PUBLIC_KEY_SIZE);
        return;
    }
    scanner_blame(scanner, 0, &fault, "the thinned segment is not signed with the journal's key");
    verification_fail(result, "%s", fault.message);
}

static void check_events(struct walk *walk)
{
    for (size_t i = 0; i < walk->block.count; i++) {
        const struct event *event = &walk->block.events[i].event;
        struct checkpoint checkpoint;
        struct error error;
        int r;

        /* Retention leaves holes in the numbers. */
        if (walk->scanner.thinned.level)
            free(table_put(&walk->result->numbers, event->session->id,
                           xmemdup(&(uint64_t){event_first_number(event) - 1}, sizeof(uint64_t))));
        r = verify_event(walk->result, event, &checkpoint, &error);
        walk->result->unsigned_events += !walk->scanner.thinned.level;
        walk->ended |= event->type == EVENT_STOP && event->session->id == walk->result->session;
        if (r < 0)
            fail_at(walk, error.message);
        if (r > 0)
            check_checkpoint(walk, &checkpoint);
        if (event->type == EVENT_LOSS &&
            text_equal(event_field_text(event, FIELD_GAP_REASON), text_of("journal_cut")))
            fail_at(walk, "the collector found that events were gone from the journal");
    }
}

/* Compares the chain's hash at `at` with the trusted checkpoints for that position. */
static void check_trusted(struct walk *walk, const struct journal_position *at)
{
    for (; walk->next_trusted < walk->trusted_count; walk->next_trusted++) {
        const struct checkpoint *trusted = &walk->trusted_checkpoints[walk->next_trusted];
        char time[TIME_TEXT_SIZE];

        if (trusted->blocks > at->block)
            return;
        if (trusted->blocks < at->block)
            continue;
        if (memcmp(trusted->hash, at->previous, HASH_SIZE) == 0) {
            walk->result->trusted_matched++;
            walk->agreed = at->block;
            continue;
        }
        verification_fail(walk->result,
                          "%s was rewritten between blocks %" PRIu64 " and %" PRIu64
                          ": it differs from the checkpoint of %.19sZ",
                          walk->scanner.path, MAX_OF(walk->agreed, walk->first.block),
                          at->block - 1, time_format(trusted->time, time));
        walk->trusted_count = 0;
    }
}

static int compare_blocks(const void *a, const void *b)
{
    uint64_t left = ((const struct checkpoint *)a)->blocks;
    uint64_t right = ((const struct checkpoint *)b)->blocks;

    return (left > right) - (left < right);
}

static void begin(struct walk *walk)
{
    struct verification *result = walk->result;

    note_first(walk, walk->scanner.at);
    result->session = walk->scanner.segment.session;
    for (size_t i = 0; i < result->trusted_count; i++) {
        if (!memcmp(result->trusted_checkpoints[i].journal, walk->scanner.segment.journal,
                    JOURNAL_ID_SIZE))
            *ARRAY_PUSH(walk->trusted_checkpoints, walk->trusted_count) =
                result->trusted_checkpoints[i];
    }
    if (walk->trusted_count)
        qsort(walk->trusted_checkpoints, walk->trusted_count, sizeof(*walk->trusted_checkpoints),
              compare_blocks);
}

static void check_block(struct walk *walk)
{
    struct scanner *scanner = &walk->scanner;
    struct error error;

    if (walk->result->blocks++ == 0)
        begin(walk);
    decoded_clear(&walk->block);
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (scanner_holds(scanner, i) && scanner_decode(scanner, i, &walk->block, &error) < 0) {
            verification_fail(walk->result, "%s", error.message);
            free(table_put(&walk->result->numbers, scanner->parts[i].session,
                           xmemdup(&scanner->parts[i].last, sizeof(uint64_t))));
        }
    }
    check_events(walk);
    if (scanner->thinned.level)
        table_free_values(&walk->result->numbers);
    check_trusted(walk, &scanner->next);
    if (scanner->next.block > walk->end.block)
        walk->end = scanner->next;
}

static void fail_as_cut(struct walk *walk, const struct checkpoint *checkpoint, const char *whose)
{
    verification_fail(walk->result,
                      "%s is cut off: it ends after %" PRIu64 " blocks and %" PRIu64
                      " events, but %s signed %" PRIu64 " blocks and %" PRIu64
                      " events before itself",
                      walk->scanner.path, walk->end.block, walk->end.events, whose,
                      checkpoint->blocks, checkpoint->events);
}

/* The head was read before the blocks, so a running writer can only make the journal longer. */
static void check_ends(struct walk *walk, const struct checkpoint *head)
{
    struct verification *result = walk->result;
    const char *path = walk->scanner.path;
    struct checkpoint since;

    if (head && (!checkpoint_is_signed(head) ||
                 (result->key_known && memcmp(head->key, result->key, PUBLIC_KEY_SIZE) != 0)))
        verification_fail(result, "%s/" JOURNAL_HEAD " is not signed with the journal's key", path);
    else if (head && head->blocks >= walk->end.block)
        fail_as_cut(walk, head, "its last checkpoint");
    else if (!head && result->checkpoints && !checkpoint_read_head(walk->scanner.folder, &since))
        verification_fail(result, "%s/" JOURNAL_HEAD " is missing, so the end may be cut off",
                          path);

    if (walk->first.block > walk->latest.first)
        verification_fail(result,
                          "%s lacks blocks %" PRIu64 " to %" PRIu64
                          " at its start, which retention did not remove",
                          path, walk->latest.first, walk->first.block - 1);
    else
        result->expired_events = walk->first.events;
    if (walk->scanner.tail)
        verification_note(result,
                          "%" PRIu64 " bytes at the end are no whole block: one is being written, "
                          "or a crash tore it",
                          walk->scanner.tail);
}

static void check_bundle(struct walk *walk)
{
    struct verification *result = walk->result;

    if (!walk->ended)
        verification_note(result, "the session's end is not here, so more may have followed");
    if (result->unsigned_events && (result->key_given || walk->ended))
        verification_fail(result, "%s: no checkpoint signs its last %" PRIu64 " events",
                          walk->scanner.path, result->unsigned_events);
}

static void conclude(struct walk *walk)
{
    struct verification *result = walk->result;

    if (!result->session && walk->next_trusted < walk->trusted_count)
        fail_as_cut(walk, &walk->trusted_checkpoints[walk->trusted_count - 1],
                    "a given checkpoint");
    else if (result->trusted_count && !walk->trusted_checkpoints)
        verification_fail(result,
                          "%s is not the journal that the given checkpoints signed: it was "
                          "replaced whole, or they come from another host",
                          walk->scanner.path);
    else if (result->trusted_count && !result->trusted_matched && !result->problem_count)
        verification_fail(result,
                          "no given checkpoint falls within the blocks of %s, so none "
                          "vouches for it",
                          walk->scanner.path);
    if (result->key_given && !result->checkpoints && !result->problem_count)
        verification_fail(result, "%s has no checkpoint to check the key against",
                          walk->scanner.path);
}

static void walk_free(struct walk *walk)
{
    scanner_close(&walk->scanner);
    decoded_free(&walk->block);
    free(walk->trusted_checkpoints);
}

int verify_journal(const char *path, struct verification *result, struct error *error)
{
    CLEANUP(walk_free) struct walk walk = {.result = result, .scanner = SCANNER_INIT};
    CLEANUP(progress_clear) struct progress progress = {0};
    struct checkpoint head;
    bool has_head;
    int r = scanner_open(&walk.scanner, path, error);

    if (r < 0)
        return r;
    walk.scanner.on_thinned = check_thinned;
    walk.scanner.context = &walk;
    has_head = walk.scanner.folder >= 0 && checkpoint_read_head(walk.scanner.folder, &head);
    while ((r = scanner_next(&walk.scanner, error)) > 0 || r == -EBADMSG) {
        if (r > 0)
            check_block(&walk);
        else
            verification_fail(result, "%s", error->message);
        scanner_show_progress(&walk.scanner, &progress, "verifying");
    }
    if (r < 0)
        return r;
    if (walk.scanner.folder >= 0)
        check_ends(&walk, has_head ? &head : NULL);
    else if (walk.scanner.segment.session)
        check_bundle(&walk);
    else if (walk.scanner.tail)
        verification_fail(result, "%s is cut off within block %" PRIu64, path, walk.end.block);
    conclude(&walk);
    return 0;
}
