#include "journal/journal.h"

#include <inttypes.h>

#include "base/clock.h"
#include "event/names.h"
#include "journal/age.h"
#include "journal/decode.h"
#include "journal/files.h"
#include "journal/losses.h"
#include "journal/reserve.h"
#include "journal/thin.h"

#define LOSSES_PAUSE_MAX (64 * NS_PER_SECOND)

enum {
    BLOCK_OVERHEAD = 4096, /* a guess at what a block takes beyond its events */
};

struct journal {
    struct journal_files files;
    struct store store;
    struct journal_losses losses;
    struct block_builder open, own;    /* the callers' events; losses and checkpoints */
    struct block_builder shed;         /* routine events that a full disk has no room for */
    uint64_t losses_due, losses_pause; /* on a full disk, loss events back off */
    struct buf block;
    struct event_session *host;
    uint64_t sequence;
    uint64_t first;         /* the oldest block that retention has left */
    uint64_t signed_blocks; /* including the last checkpoint's block */
    uint64_t checkpoint_every, checkpoint_due;
    bool session_ended;
    void (*lost)(void *context, uint64_t session, uint64_t count);
    void *context;
    int failure;
    struct journal_subscriber **subscribers;
    size_t subscriber_count;
};

static bool concerns(const struct block_builder *block, const struct journal_subscriber *subscriber)
{
    for (size_t i = 0; subscriber->session && i < block->part_count; i++) {
        if (part_within(&block->parts[i]->entry, subscriber->session))
            return true;
    }
    return !subscriber->session;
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
    for (size_t i = 0; r == 0 && i < journal->subscriber_count; i++) {
        if (concerns(block, journal->subscribers[i]))
            journal->subscribers[i]->written(journal->subscribers[i], &at, &journal->store.end);
    }
    return journal->failure = r;
}

static int write_losses(struct journal *journal)
{
    int r = 0;

    while (r == 0 && journal->losses.by_session.count) {
        journal_losses_announce(&journal->losses, &journal->own);
        if ((r = write_block(journal, &journal->own)) == 0)
            journal_losses_forget(&journal->losses, &journal->own);
        block_builder_clear(&journal->own);
    }
    return r;
}

static void forward_essential_events(struct journal *journal, const struct part_builder *part)
{
    CLEANUP(decoded_free) struct decoded events = {0};

    decode_raw_part(&events, &part->entry, (struct text){part->raw.data, part->raw.size});
    for (size_t i = 0; i < events.count; i++) {
        const struct event *event = &events.events[i].event;

        for (size_t k = 0; event_is_essential(event) && k < journal->subscriber_count; k++)
            journal->subscribers[k]->unstored(journal->subscribers[k], event, &journal->store.end);
    }
}

/* Empties the block. */
static void lose_block(struct journal *journal, struct block_builder *block, int cause)
{
    if (!block->events)
        return;
    journal_losses_count(&journal->losses, block, cause);
    for (size_t i = 0; i < block->part_count; i++) {
        const struct part_entry *entry = &block->parts[i]->entry;

        if (journal->lost)
            journal->lost(journal->context, entry->session, entry->count);
        if (part_is_essential(entry) && cause != -EMSGSIZE)
            forward_essential_events(journal, block->parts[i]);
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

static bool losses_are_due(struct journal *journal)
{
    uint64_t now = clock_ns(CLOCK_BOOTTIME);

    if (!journal->store.no_room) {
        journal->losses_pause = journal->losses_due = 0;
        return true;
    }
    if (!journal->losses.by_session.count || now < journal->losses_due)
        return false;
    journal->losses_pause = MIN_OF(2 * journal->losses_pause ?: NS_PER_SECOND, LOSSES_PAUSE_MAX);
    journal->losses_due = now + journal->losses_pause;
    return true;
}

/*
 * A session's loss event must precede its later events. If the losses cannot be written, the open
 * block is therefore lost too.
 */
static int write_open_block(struct journal *journal)
{
    struct store *store = &journal->store;
    int r = 0;

    if (journal->open.events)
        reserve_extend(store, journal->open.raw_size + BLOCK_OVERHEAD);
    lose_block(journal, &journal->shed, store->no_room);
    if (store->no_room && !has_essential_part(&journal->open))
        lose_block(journal, &journal->open, store->no_room);
    if (journal->open.events || losses_are_due(journal))
        r = write_losses(journal);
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
    if ((r = checkpoint_sign(&checkpoint, journal->files.key)) < 0)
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
    /* The head is overwritten in place, which needs no free space. */
    return pwrite(journal->files.head_fd, &checkpoint, sizeof(checkpoint), 0) < 0 ? -errno : 0;
}

/* A checkpoint records the removal first, so that it is never mistaken for tampering. */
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
    while (thin_to_fit(&journal->store, journal->files.key))
        remove_oldest(journal, 1);
}

/* The event stays in the open block for now, so that sinks which are yet to start will send it. */
static void report(struct journal *journal, const char *reason, uint64_t count, const char *message)
{
    const struct event_field fields[] = {
        field_text(FIELD_GAP_REASON, text_of(reason)),
        field_number(FIELD_GAP_BYTES, journal->store.torn_bytes),
    };

    journal_add(journal, &(struct event){
                             .type = EVENT_LOSS,
                             .session = journal->host,
                             .sequence = ++journal->sequence,
                             .time = clock_ns(CLOCK_REALTIME),
                             .severity = count ? 4 : 3,
                             .count = count,
                             .message = text_of(message),
                             .fields = fields,
                             .field_count = ARRAY_SIZE(fields),
                         });
}

static void compare_with_head(struct journal *journal)
{
    const struct store *store = &journal->store;
    struct checkpoint head;
    bool known = checkpoint_read_head(store->folder, &head);
    bool same = known && memcmp(head.journal, store->id, JOURNAL_ID_SIZE) == 0;

    journal->first = same ? head.first : 0;
    journal->signed_blocks = same ? head.blocks + 1 : 0;
    if (store->torn_bytes) {
        AUTO_FREE char *message = xasprintf(
            "%" PRIu64 " bytes of an unfinished block were cut off the journal", store->torn_bytes);

        report(journal, "torn_tail", 0, message);
    }
    if (known && head.events > (same ? store->end.events : 0)) {
        uint64_t count = head.events - (same ? store->end.events : 0);
        char *message =
            xasprintf("%" PRIu64 " events that were signed are gone from the journal", count);

        journal->signed_blocks = 0;
        report(journal, "journal_cut", count, message);
        files_note_incident(&journal->files, "journal_removed", message);
    }
}

static void restore_files(struct journal *journal)
{
    uint64_t gone;
    char *message;

    if (!files_restore(&journal->files, &journal->store, &gone))
        return;
    journal_losses_restore(&journal->losses, &journal->store);
    journal->checkpoint_due = journal->signed_blocks = 0;
    message = xasprintf("files of %s were removed, with %" PRIu64 " events; the journal goes on",
                        journal->store.path, gone);
    files_note_incident(&journal->files, "journal_removed", message);
    if (gone)
        report(journal, "journal_cut", gone, message);
    if (gone && journal->lost)
        journal->lost(journal->context, 0, gone);
}

bool journal_next_incident(struct journal *journal, struct journal_incident *out)
{
    return files_next_incident(&journal->files, out);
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
        restore_files(journal);
    r = write_open_block(journal);
    if (r == 0 && journal->session_ended)
        write_checkpoint(journal);
    if (journal->store.segment_count != segments)
        retain(journal);
    return explain(journal, r, error);
}

/*
 * Shed events are announced before the open block is written. If that block has earlier events of
 * the same session, it is committed first to keep the order.
 */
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
    restore_files(journal);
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
    journal_losses_close(&journal->losses);
    store_close(&journal->store);
    block_builder_free(&journal->open);
    block_builder_free(&journal->own);
    block_builder_free(&journal->shed);
    buf_free(&journal->block);
    files_close(&journal->files);
    free(journal->subscribers);
    free(journal->host);
    free(journal);
}
DEFINE_CLEANUP(struct journal *, journal_free)

int journal_open(const struct journal_options *options, struct journal **out, struct error *error)
{
    CLEANUP(journal_free_p) struct journal *journal = xcalloc(1, sizeof(*journal));
    uint64_t every = options->checkpoint_seconds ? options->checkpoint_seconds : 60;
    int r;

    journal->store.folder = journal->store.fd = journal->losses.fd = -1;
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
    if ((r = files_open(&journal->files, &journal->store, options, error)) < 0)
        return r;
    journal_losses_open(&journal->losses, &journal->store, journal->host);
    compare_with_head(journal);
    *out = take_ptr(journal);
    return 0;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    journal->losses_due = 0;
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

void journal_subscribe(struct journal *journal, struct journal_subscriber *subscriber)
{
    journal->subscribers = xreallocarray(journal->subscribers, journal->subscriber_count + 1,
                                         sizeof(struct journal_subscriber *));
    journal->subscribers[journal->subscriber_count++] = subscriber;
}

void journal_unsubscribe(struct journal *journal, struct journal_subscriber *subscriber)
{
    for (size_t i = 0; i < journal->subscriber_count; i++) {
        if (journal->subscribers[i] == subscriber)
            journal->subscribers[i] = journal->subscribers[--journal->subscriber_count];
    }
}

uint64_t journal_events_gone(const struct journal *journal, uint64_t from, bool with_own_segment)
{
    return store_events_gone(&journal->store, from, with_own_segment);
}

struct journal_view journal_view(const struct journal *journal)
{
    return (struct journal_view){journal->files.state, journal->store.id, journal->host,
                                 journal->store.end};
}
