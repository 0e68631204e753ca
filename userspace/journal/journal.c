#include "journal/journal.h"

#include "base/clock.h"
#include "event/names.h"
#include "journal/age.h"
#include "journal/files.h"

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

static void lose_open_block(struct journal *journal, int cause)
{
    const struct block_builder *block = &journal->open;

    gaps_count(&journal->gaps, block, cause);
    for (size_t i = 0; journal->lost && i < block->part_count; i++)
        journal->lost(journal->context, block->parts[i]->entry.session,
                      block->parts[i]->entry.count);
}

/* A session's loss must stand before its later events, so they fail with it. */
static int write_open_block(struct journal *journal)
{
    int r = write_gaps(journal);

    if (!journal->open.events)
        return r;
    if (r < 0 || (r = write_block(journal, &journal->open)) < 0)
        lose_open_block(journal, r);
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
static void retain(struct journal *journal)
{
    size_t count = store_expired(&journal->store, age_now(&journal->store));

    if (!count)
        return;
    journal->first = journal->store.segments[count].block;
    if (write_checkpoint(journal) < 0)
        journal->checkpoint_due = journal->signed_blocks = 0;
    store_remove(&journal->store, count);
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

void journal_add(struct journal *journal, const struct event *event)
{
    if (!block_builder_has_room(&journal->open, event))
        journal_commit(journal, NULL);
    block_builder_add(&journal->open, event);
    journal->session_ended |= event->type == EVENT_STOP;
}

void journal_add_alike(struct journal *journal, const struct event *event)
{
    if (event->type == EVENT_STOP || !block_builder_add_alike(&journal->open, event))
        journal_add(journal, event);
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
    store_flush(&journal->store);
}

static void journal_free(struct journal *journal)
{
    gaps_close(&journal->gaps);
    store_close(&journal->store);
    block_builder_free(&journal->open);
    block_builder_free(&journal->own);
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
        .failure = journal->failure,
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

struct journal_view journal_view(const struct journal *journal)
{
    return (struct journal_view){journal->state, journal->store.id, journal->host,
                                 journal->store.end};
}
