#include "ingest/queue.h"

#include "base/clock.h"
#include "base/mem.h"
#include "ingest/records.h"

/*
 * A number stays missing only if an earlier collector took it and died before storing its event.
 * The timeout for other holes is a safety net.
 */
#define INHERITED_HOLE_TIMEOUT NS_PER_SECOND
#define HOLE_TIMEOUT (10 * NS_PER_SECOND)
#define LOOKUP_TIMEOUT NS_PER_SECOND
#define WAITING_BYTES_MAX (16 << 20)

struct queue {
    const struct pk_session *live;
    struct losses *losses;
    const uint64_t *now;
    struct queue_item *items;
    size_t first, count, capacity; /* the items before `first` have been removed */
    size_t borrowed, record_bytes;
    bool unsorted;
    uint64_t position;
    uint64_t inherited, opened_at; /* `inherited` is the last number from before this collector */
    uint64_t hole, hole_since;     /* the missing number, and when it was first missed */
    uint64_t hole_until;           /* when a number was last missing */
};

static uint64_t last_given_out(const struct queue *queue)
{
    return __atomic_load_n(&queue->live->sequence, __ATOMIC_ACQUIRE);
}

struct queue *queue_new(const struct pk_session *live, struct losses *losses, const uint64_t *now,
                        bool adopted)
{
    struct queue *queue = xcalloc(1, sizeof(*queue));

    *queue = (struct queue){.live = live, .losses = losses, .now = now, .opened_at = *now};
    queue->inherited = adopted ? last_given_out(queue) : 0;
    return queue;
}

static void remove_first(struct queue *queue)
{
    const struct queue_item *item = &queue->items[queue->first++];

    if (item->record) {
        queue->record_bytes -= item->record->size;
        queue->borrowed -= !item->copied;
    }
    if (item->copied)
        free((void *)item->record);
    build_id_unref(item->build_id);
    free(item->event);
    if (queue->first == queue->count)
        queue->first = queue->count = 0;
}

void queue_free(struct queue *queue)
{
    while (queue_length(queue))
        remove_first(queue);
    free(queue->items);
    free(queue);
}

static void make_room(struct queue *queue)
{
    queue->count -= queue->first;
    queue->capacity = MAX_OF(queue->capacity, 2 * queue->count + 16);
    queue->items = xreallocarray(queue->items, queue->capacity, sizeof(*queue->items));
    memmove(queue->items, queue->items + queue->first, queue->count * sizeof(*queue->items));
    queue->first = 0;
}

static struct queue_item *push(struct queue *queue, uint64_t sequence)
{
    if (queue->count == queue->capacity)
        make_room(queue);
    if (queue->count && queue->items[queue->count - 1].sequence > sequence)
        queue->unsorted = true;
    queue->items[queue->count] = (struct queue_item){.sequence = sequence, .added_at = *queue->now};
    return &queue->items[queue->count++];
}

void queue_add_record(struct queue *queue, const struct pk_record *record,
                      struct build_id *build_id)
{
    struct queue_item *item = push(queue, record_is_numbered(record) ? record->sequence : 0);

    if (!record_valid(record))
        return;
    item->record = record;
    item->build_id = build_id;
    queue->borrowed++;
    queue->record_bytes += record->size;
}

void queue_add_event(struct queue *queue, const struct event *event)
{
    push(queue, event->sequence)->event = event_copy(event);
}

static int by_sequence(const void *first, const void *second)
{
    uint64_t a = ((const struct queue_item *)first)->sequence;
    uint64_t b = ((const struct queue_item *)second)->sequence;

    return (a > b) - (a < b);
}

void queue_trim(struct queue *queue)
{
    if (queue->count)
        return;
    free(take_ptr(queue->items));
    queue->capacity = 0;
}

/* Returns the end of the part of a hole, which runs up to `last`, that is overdue. 0 means none. */
static uint64_t overdue_until(struct queue *queue, uint64_t last)
{
    queue->hole_until = *queue->now;
    if (queue->position < queue->inherited)
        return *queue->now < queue->opened_at + INHERITED_HOLE_TIMEOUT
                   ? 0
                   : MIN_OF(last, queue->inherited);
    if (queue->hole != queue->position + 1) {
        queue->hole = queue->position + 1;
        queue->hole_since = *queue->now;
    }
    return *queue->now < queue->hole_since + HOLE_TIMEOUT ? 0 : last;
}

/* Gives up on the overdue numbers up to `last`. Returns false if there are none. */
static bool skip_hole(struct queue *queue, uint64_t last)
{
    const struct pk_session *live = queue->live;

    if (last <= queue->position || !(last = overdue_until(queue, last)))
        return false;
    /* If records were committed and the journal has none, retention removed them: none was lost. */
    if (queue->position || !queue->inherited ||
        !(live->drained[PK_RING_ALERTS] | live->drained[PK_RING_ACTIVITY]))
        losses_fill_hole(queue->losses, queue->position + 1, last);
    queue->position = last;
    return true;
}

const struct queue_item *queue_peek(struct queue *queue, uint64_t expected)
{
    if (queue->unsorted)
        qsort(queue->items + queue->first, queue_length(queue), sizeof(*queue->items), by_sequence);
    queue->unsorted = false;
    while (queue->count) {
        const struct queue_item *item = &queue->items[queue->first];

        if (item->sequence == queue->position + 1) {
            if (item->record || item->event)
                return item;
            losses_fill_hole(queue->losses, item->sequence, item->sequence);
            queue_pop(queue);
        } else if (item->record && !record_is_numbered(item->record)) {
            return item;
        } else if (item->sequence <= queue->position) {
            remove_first(queue);
        } else if (item->sequence > last_given_out(queue)) {
            losses_add_unreadable(queue->losses);
            remove_first(queue);
        } else if (!skip_hole(queue, item->sequence - 1)) {
            return NULL;
        }
    }
    while (skip_hole(queue, expected))
        continue;
    return NULL;
}

bool queue_may_wait(const struct queue *queue)
{
    uint64_t since = MAX_OF(queue->items[queue->first].added_at, queue->hole_until);

    return *queue->now < since + LOOKUP_TIMEOUT && queue->record_bytes <= WAITING_BYTES_MAX;
}

void queue_pop(struct queue *queue)
{
    queue_skip_to(queue, queue->items[queue->first].sequence);
    remove_first(queue);
}

uint64_t queue_position(const struct queue *queue)
{
    return queue->position;
}

void queue_skip_to(struct queue *queue, uint64_t sequence)
{
    queue->position = MAX_OF(queue->position, sequence);
}

size_t queue_length(const struct queue *queue)
{
    return queue->count - queue->first;
}

const struct pk_record *queue_record_at(const struct queue *queue, size_t index)
{
    return queue->items[queue->first + index].record;
}

bool queue_borrows(const struct queue *queue)
{
    return queue->borrowed;
}

void queue_copy_records(struct queue *queue)
{
    for (size_t i = queue->count; queue->borrowed && i-- > queue->first;) {
        struct queue_item *item = &queue->items[i];

        if (!item->record || item->copied)
            continue;
        item->record = xmemdup(item->record, item->record->size);
        item->copied = true;
        queue->borrowed--;
    }
}
