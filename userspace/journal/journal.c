#include "journal/journal.h"

#include "base/clock.h"
#include "event/names.h"
#include "journal/age.h"
#include "journal/decode.h"
#include "journal/files.h"
#include "journal/reserve.h"
#include "journal/thin.h"

#define GAPS_PAUSE_MOST (64 * NS_PER_SECOND)

enum {
    BLOCK_OVERHEAD = 4096, /* a guess at what a block takes beyond its events */
};

static bool concerns(const struct block_builder *block, const struct journal_watch *watch)
{
    for (size_t i = 0; watch->session && i < block->part_count; i++) {
        if (part_within(&block->parts[i]->entry, watch->session))
            return true;
    }
    return !watch->session;
}

static int write_block(struct journal *journal, struct block_builder *block)
{
    struct journal_position at;
    int r;

    journal->block.size = 0;
    r = block_builder_finish(block, &journal->store.end, &journal->block);
    if (r == 0)
        r = store_append(&journal->store, (struct text){journal->block.data, journal->block.size},
                         block->events, &at);
    for (size_t i = 0; r == 0 && i < journal->watch_count; i++) {
        if (concerns(block, journal->watches[i]))
            journal->watches[i]->written(journal->watches[i], &at, &journal->store.end);
    }
    return journal->failure = r;
}

static int write_gaps(struct journal *journal)
{
    int r = 0;

    while (r == 0 && journal->gaps.by_session.count) {
        gaps_announce(&journal->gaps, &journal->own);
        if ((r = write_block(journal, &journal->own)) == 0)
            gaps_forget(&journal->gaps, &journal->own);
        block_builder_clear(&journal->own);
    }
    return r;
}

static void pass_essential_events(struct journal *journal, const struct part_builder *part)
{
    CLEANUP(decoded_free) struct decoded events = {0};

    decode_raw_part(&events, &part->entry, (struct text){part->raw.data, part->raw.size});
    for (size_t i = 0; i < events.count; i++) {
        const struct event *event = &events.events[i].event;

        for (size_t k = 0; event_is_essential(event) && k < journal->watch_count; k++)
            journal->watches[k]->unstored(journal->watches[k], event, &journal->store.end);
    }
}

/* Empties the block. */
static void lose_block(struct journal *journal, struct block_builder *block, int cause)
{
    if (!block->events)
        return;
    gaps_count(&journal->gaps, block, cause);
    for (size_t i = 0; i < block->part_count; i++) {
        const struct part_entry *entry = &block->parts[i]->entry;

        if (journal->lost)
            journal->lost(journal->context, entry->session, entry->count);
        if (part_is_essential(entry) && cause != -EMSGSIZE)
            pass_essential_events(journal, block->parts[i]);
    }
    block_builder_clear(block);
}

static bool has_essential_part(const struct block_builder *block)
{
    for (size_t i = 0; i < block->part_count; i++) {
        if (part_is_essential(&block->parts[i]->entry))
            return true;
    }
    return false;
}

static bool gaps_are_due(struct journal *journal)
{
    uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (!journal->store.no_room) {
        journal->gaps_pause = journal->gaps_due = 0;
        return true;
    }
    if (!journal->gaps.by_session.count || now < journal->gaps_due)
        return false;
    journal->gaps_pause = MIN_OF(2 * journal->gaps_pause ?: NS_PER_SECOND, GAPS_PAUSE_MOST);
    journal->gaps_due = now + journal->gaps_pause;
    return true;
}

/* A session's loss must stand before its later events, so they fail with it. */
static int write_open_block(struct journal *journal)
{
    struct store *store = &journal->store;
    int r = 0;

    if (journal->open.events)
        reserve_extend(store, journal->open.raw_size + BLOCK_OVERHEAD);
    lose_block(journal, &journal->shed, store->no_room);
    if (store->no_room && !has_essential_part(&journal->open))
        lose_block(journal, &journal->open, store->no_room);
    if (journal->open.events || gaps_are_due(journal))
        r = write_gaps(journal);
    if (r == 0 && journal->open.events)
        r = write_block(journal, &journal->open);
    if (r < 0)
        lose_block(journal, &journal->open, r);
    block_builder_clear(&journal->open);
    return r;
}

/* The open block must be empty, since it may hold earlier numbers of the journal's session. */
static int write_checkpoint(struct journal *journal)
{
    const struct journal_position *end = &journal->store.end;
    struct checkpoint checkpoint = {.time = clock_ns(CLOCK_REALTIME),
                                    .first = journal->first,
                                    .blocks = end->block,
                                    .events = end->events};
    struct checkpoint_event signed_head;
    int r;

    memcpy(checkpoint.journal, journal->store.id, JOURNAL_ID_SIZE);
    memcpy(checkpoint.hash, end->previous, HASH_SIZE);
    if ((r = checkpoint_sign(&checkpoint, journal->key)) < 0)
        return r;
    checkpoint_to_event(&checkpoint, &signed_head);
    signed_head.event.session = journal->host;
    signed_head.event.sequence = journal->sequence + 1;
    block_builder_add(&journal->own, &signed_head.event);
    r = write_block(journal, &journal->own);
    block_builder_clear(&journal->own);
    if (r < 0)
        return r;
    journal->sequence++;
    journal->signed_blocks = end->block;
    journal->session_ended = false;
    journal->checkpoint_due = clock_ns(CLOCK_BOOTTIME) + journal->checkpoint_every;
    /* In place, which needs no free room. */
    return pwrite(journal->head_fd, &checkpoint, sizeof(checkpoint), 0) < 0 ? -errno : 0;
}

/* The checkpoint comes first, so that what retention removes is never taken for tampering. */
static void remove_oldest(struct journal *journal, size_t count)
{
    if (!count)
        return;
    journal->first = journal->store.segments[count].block;
    if (write_checkpoint(journal) < 0)
        journal->checkpoint_due = journal->signed_blocks = 0;
    store_remove(&journal->store, 0, count);
}

static void retain(struct journal *journal)
{
    remove_oldest(journal, store_expired(&journal->store, age_now(&journal->store)));
    while (thin_to_fit(&journal->store, journal->key))
        remove_oldest(journal, 1);
}

static int explain(const struct journal *journal, int r, struct error *error)
{
    return r < 0 ? error_errno(error, r, "cannot write to %s", journal->store.path) : 0;
}

int journal_commit(struct journal *journal, struct error *error)
{
    size_t segments = journal->store.segment_count;
    int r;

    if (journal->open.events && store_lost_segment(&journal->store))
        files_restore(journal);
    r = write_open_block(journal);
    if (r == 0 && journal->session_ended)
        write_checkpoint(journal);
    if (journal->store.segment_count != segments)
        retain(journal);
    return explain(journal, r, error);
}

/* What is shed is announced before the open block, so it must not follow anything there. */
static void shed(struct journal *journal, const struct event *event)
{
    if (table_get(&journal->open.by_session, event->session->id) ||
        !block_builder_has_room(&journal->shed, event))
        journal_commit(journal, NULL);
    block_builder_add(&journal->shed, event);
}

void journal_add(struct journal *journal, const struct event *event)
{
    if (!block_builder_has_room(&journal->open, event))
        journal_commit(journal, NULL);
    if (journal->store.no_room && !event_is_essential(event))
        shed(journal, event);
    else
        block_builder_add(&journal->open, event);
    journal->session_ended |= event->type == EVENT_STOP;
}

int journal_checkpoint(struct journal *journal, struct error *error)
{
    int r = journal_commit(journal, error);

    if (r < 0 || journal->signed_blocks == journal->store.end.block)
        return r;
    return explain(journal, write_checkpoint(journal), error);
}

void journal_tick(struct journal *journal)
{
    files_restore(journal);
    if (clock_ns(CLOCK_BOOTTIME) >= journal->checkpoint_due)
        journal_checkpoint(journal, NULL);
    else
        journal_commit(journal, NULL);
    retain(journal);
    reserve_check(&journal->store);
    store_flush(&journal->store);
}

static void journal_free(struct journal *journal)
{
    gaps_close(&journal->gaps);
    store_close(&journal->store);
    block_builder_free(&journal->open);
    block_builder_free(&journal->own);
    block_builder_free(&journal->shed);
    buf_free(&journal->block);
    signing_key_free(journal->key);
    close_fd(&journal->head_fd);
    close_fd(&journal->key_fd);
    free(journal->watches);
    free(journal->host);
    while (journal->incident_count)
        free(journal->incidents[--journal->incident_count].message);
    free(journal->incidents);
    free(journal->given);
    free(journal->state);
    free(journal);
}
DEFINE_CLEANUP(struct journal *, journal_free)

int journal_open(const struct journal_options *options, struct journal **out, struct error *error)
{
    CLEANUP(journal_free_p) struct journal *journal = xcalloc(1, sizeof(*journal));
    uint64_t every = options->checkpoint_seconds ? options->checkpoint_seconds : 60;
    int r;

    journal->store.folder = journal->store.fd = journal->gaps.fd = -1;
    journal->key_fd = journal->head_fd = -1;
    journal->given = xstrdup(options->state);
    journal->lost = options->lost;
    journal->context = options->context;
    journal->host = event_session_copy(&(struct event_session){
        .id = session_id_random(),
        .uid = geteuid(),
        .host = true,
        .boot_id = options->host->boot_id,
        .hostname = options->host->hostname,
        .machine_id = options->host->machine_id,
    });
    journal->checkpoint_every = MIN_OF(every, UINT32_MAX) * NS_PER_SECOND;
    journal->checkpoint_due = clock_ns(CLOCK_BOOTTIME) + journal->checkpoint_every;
    if ((r = files_open(journal, options, error)) < 0)
        return r;
    *out = take_ptr(journal);
    return 0;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    journal->gaps_due = 0;
    journal_checkpoint(journal, NULL);
    retain(journal);
    journal_free(journal);
}

uint64_t journal_last_sequence(const struct journal *journal, uint64_t session)
{
    return store_last_sequence(&journal->store, session);
}

void journal_stats(const struct journal *journal, struct journal_stats *out)
{
    *out = (struct journal_stats){
        .blocks = journal->store.end.block,
        .events = journal->store.end.events,
        .bytes = store_bytes(&journal->store),
        .torn_bytes = journal->store.torn_bytes,
        .failure = journal->failure ?: journal->store.no_room,
    };
}

void journal_watch(struct journal *journal, struct journal_watch *watch)
{
    journal->watches =
        xreallocarray(journal->watches, journal->watch_count + 1, sizeof(struct journal_watch *));
    journal->watches[journal->watch_count++] = watch;
}

void journal_unwatch(struct journal *journal, struct journal_watch *watch)
{
    for (size_t i = 0; i < journal->watch_count; i++) {
        if (journal->watches[i] == watch)
            journal->watches[i] = journal->watches[--journal->watch_count];
    }
}

uint64_t journal_events_gone(const struct journal *journal, uint64_t from, bool with_own_segment)
{
    return store_events_gone(&journal->store, from, with_own_segment);
}

struct journal_view journal_view(const struct journal *journal)
{
    return (struct journal_view){journal->state, journal->store.id, journal->host,
                                 journal->store.end};
}
