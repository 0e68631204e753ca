/* Puts one session's records, from both rings, and the events made here in the order of numbers. */
#include "detect/findings.h"
#include "ingest/state.h"

/* A number is missing for good only if a collector drew it and died. The rest is a safety net. */
#define INHERITED_PATIENCE NS_PER_SECOND
#define PATIENCE (10 * NS_PER_SECOND)
#define IDLE_CAPACITY 256

static void push(struct detect_session *session, struct queued item)
{
    struct queue *queue = &session->queue;

    if (queue->count == queue->capacity) {
        queue->capacity = queue->capacity ? queue->capacity * 2 : 16;
        queue->items = xreallocarray(queue->items, queue->capacity, sizeof(*queue->items));
    }
    if (queue->count && queue->items[queue->count - 1].sequence > item.sequence)
        queue->unsorted = true;
    queue->items[queue->count++] = item;
    session_wake(session);
}

static void release(const struct queued *item)
{
    free(item->made);
    if (item->copied)
        free((void *)item->record);
}

static uint64_t last_given_out(const struct detect_session *session)
{
    return __atomic_load_n(&session->live->sequence, __ATOMIC_ACQUIRE);
}

void queue_record(struct detect_session *session, const struct pk_record *record)
{
    if (record->sequence > session->queue.delivered)
        push(session, (struct queued){.sequence = record->sequence, .record = record});
}

void detect_emit(struct detect_session *session, const struct event *event)
{
    struct event stamped = *event;

    session_stamp(session, &stamped);
    stamped.sequence = __atomic_add_fetch(&session->live->sequence, 1, __ATOMIC_SEQ_CST);
    session->queue.last_made = stamped.sequence;
    session->detect->fresh_work = true;
    push(session, (struct queued){.sequence = stamped.sequence, .made = event_copy(&stamped)});
}

static int compare(const void *first, const void *second)
{
    uint64_t a = ((const struct queued *)first)->sequence;
    uint64_t b = ((const struct queued *)second)->sequence;

    return (a > b) - (a < b);
}

static void hand_on(struct detect_session *session, const struct queued *item)
{
    if (item->made)
        session_hand_on(session, item->made);
    else if (record_valid(item->record))
        record_deliver(session, item->record);
    else
        losses_fill_hole(session, item->sequence);
    session->queue.delivered = item->sequence;
}

/* Gives up on the numbers up to `last` if they are overdue, and says whether it did. */
static bool skip_hole(struct detect_session *session, uint64_t last)
{
    struct queue *queue = &session->queue;
    const struct pk_session *live = session->live;
    uint64_t now = session->detect->now;

    if (queue->delivered < queue->inherited) {
        if (now < session->opened + INHERITED_PATIENCE)
            return false;
        last = MIN_OF(last, queue->inherited);
    } else if (queue->waiting_for != queue->delivered + 1) {
        queue->waiting_for = queue->delivered + 1;
        queue->waiting_since = now;
        return false;
    } else if (now < queue->waiting_since + PATIENCE) {
        return false;
    }
    /* Records were once committed, yet the journal has none: retention took them, not a loss. */
    if (queue->delivered || !queue->inherited ||
        !(live->drained[PK_RING_ALERTS] | live->drained[PK_RING_ACTIVITY]))
        losses_fill_hole(session, last);
    queue->delivered = last;
    return true;
}

static void deliver_items(struct detect_session *session)
{
    struct queue *queue = &session->queue;
    size_t done = 0;

    if (queue->unsorted)
        qsort(queue->items, queue->count, sizeof(*queue->items), compare);
    queue->unsorted = false;
    while (done < queue->count) {
        /* A copy, since handing on can add a finding and move the array. */
        struct queued item = queue->items[done];

        if (item.sequence > queue->delivered + 1) {
            if (item.sequence <= last_given_out(session)) {
                if (skip_hole(session, item.sequence - 1))
                    continue;
                break;
            }
            session->unreadable++;
        } else if (item.sequence > queue->delivered) {
            hand_on(session, &item);
        }
        release(&item);
        done++;
    }
    queue->count -= done;
    if (done)
        memmove(queue->items, queue->items + done, queue->count * sizeof(*queue->items));
}

void queue_deliver(struct detect_session *session)
{
    struct queue *queue = &session->queue;

    session->detect->last.valid = false;
    deliver_items(session);
    if (queue->flush && !queue->count && queue->delivered < queue->flush_to)
        skip_hole(session, queue->flush_to);
    if (queue->flush == FLUSH_RECORDS && queue->delivered >= queue->flush_to) {
        losses_announce(session);
        findings_report(session, true);
        queue->flush = FLUSH_EVENTS;
        queue->flush_to = queue->last_made;
        deliver_items(session);
    }
    if (queue->flush == FLUSH_EVENTS && queue->delivered >= queue->flush_to)
        queue->flush = FLUSH_DONE;
    if (!queue->count && queue->capacity > IDLE_CAPACITY) {
        free(take_ptr(queue->items));
        queue->capacity = 0;
    }
}

void detect_session_flush(struct detect_session *session)
{
    session->queue.flush = FLUSH_RECORDS;
    session->queue.flush_to = last_given_out(session);
    session->detect->fresh_work = true;
    session_wake(session);
}

bool detect_session_flushed(const struct detect_session *session)
{
    return session->queue.flush == FLUSH_DONE;
}

bool queue_waits(const struct queue *queue)
{
    return queue->count || queue->flush != FLUSH_DONE;
}

bool queue_borrows(const struct queue *queue)
{
    for (size_t i = 0; i < queue->count; i++) {
        if (queue->items[i].record && !queue->items[i].copied)
            return true;
    }
    return false;
}

void queue_copy_records(struct queue *queue)
{
    for (struct queued *item = queue->items; item && item < queue->items + queue->count; item++) {
        if (!item->record || item->copied)
            continue;
        item->record = xmemdup(item->record, record_valid(item->record) ? item->record->size
                                                                        : sizeof(*item->record));
        item->copied = true;
    }
}

void queue_free(struct queue *queue)
{
    for (size_t i = 0; i < queue->count; i++)
        release(&queue->items[i]);
    free(queue->items);
}
