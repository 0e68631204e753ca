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
#define IDLE_CAPACITY 256

/* An item with neither a record nor an event stands for a malformed record. */
struct item {
    uint64_t sequence, added_at;
    const struct pk_record *record;
    struct build_id *build_id;
    struct event *event;
    bool copied; /* the record is no longer in the ring */
};

struct queue {
    const struct pk_session *live;
    const uint64_t *now;
    struct item *items;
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

struct queue *queue_new(const struct pk_session *live, const uint64_t *now, bool adopted)
{
    struct queue *queue = xcalloc(1, sizeof(*queue));

    queue->live = live;
    queue->now = now;
    queue->opened_at = *now;
    queue->inherited = adopted ? last_given_out(queue) : 0;
    return queue;
}

static void remove_first(struct queue *queue)
{
    const struct item *item = &queue->items[queue->first++];

    if (item->record) {
        queue->record_bytes -= item->record->size;
        queue->borrowed -= !item->copied;
    }
    if (item->copied)
        free((void *)item->record);
    build_id_unref(item->build_id);
    free(item->event);
}

void queue_free(struct queue *queue)
{
    while (queue_length(queue))
        remove_first(queue);
    free(queue->items);
    free(queue);
}

static void push(struct queue *queue, struct item item)
{
    if (queue->count == queue->capacity) {
        queue->capacity = queue->capacity ? queue->capacity * 2 : 16;
        queue->items = xreallocarray(queue->items, queue->capacity, sizeof(*queue->items));
    }
    if (queue_length(queue) && queue->items[queue->count - 1].sequence > item.sequence)
        queue->unsorted = true;
    item.added_at = *queue->now;
    queue->items[queue->count++] = item;
}

static bool is_context(const struct item *item)
{
    return item->record && (item->record->flags & PK_FLAG_CONTEXT);
}

void queue_add_record(struct queue *queue, const struct pk_record *record,
                      struct build_id *build_id)
{
    bool valid = record_valid(record);

    queue->borrowed += valid;
    queue->record_bytes += valid ? record->size : 0;
    push(queue, (struct item){.sequence = record->flags & PK_FLAG_CONTEXT ? 0 : record->sequence,
                              .record = valid ? record : NULL,
                              .build_id = build_id});
}

void queue_add_event(struct queue *queue, const struct event *event)
{
    push(queue, (struct item){.sequence = event->sequence, .event = event_copy(event)});
}

static int by_sequence(const void *first, const void *second)
{
    uint64_t a = ((const struct item *)first)->sequence;
    uint64_t b = ((const struct item *)second)->sequence;

    return (a > b) - (a < b);
}

static void compact(struct queue *queue)
{
    queue->count -= queue->first;
    if (queue->first)
        memmove(queue->items, queue->items + queue->first, queue->count * sizeof(*queue->items));
    queue->first = 0;
    if (!queue->count && queue->capacity > IDLE_CAPACITY) {
        free(take_ptr(queue->items));
        queue->capacity = 0;
    }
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

/* If records were committed and the journal has none, retention removed them: none was lost. */
static bool start_has_expired(const struct queue *queue)
{
    return !queue->position && queue->inherited &&
           (queue->live->drained[PK_RING_ALERTS] | queue->live->drained[PK_RING_ACTIVITY]);
}

static struct queue_head head_of(const struct queue *queue, const struct item *item)
{
    return (struct queue_head){
        .kind = item->record  ? HEAD_RECORD
                : item->event ? HEAD_EVENT
                              : HEAD_HOLE,
        .first = item->sequence,
        .last = item->sequence,
        .record = item->record,
        .build_id = item->build_id,
        .event = item->event,
        .may_wait = *queue->now < MAX_OF(item->added_at, queue->hole_until) + LOOKUP_TIMEOUT &&
                    queue->record_bytes <= WAITING_BYTES_MAX,
    };
}

struct queue_head queue_peek(struct queue *queue, uint64_t expected)
{
    if (queue->unsorted)
        qsort(queue->items + queue->first, queue_length(queue), sizeof(*queue->items), by_sequence);
    queue->unsorted = false;
    if (queue->first > queue_length(queue))
        compact(queue);
    for (;;) {
        const struct item *item = queue_length(queue) ? &queue->items[queue->first] : NULL;
        uint64_t last;

        if (item && (item->sequence == queue->position + 1 || is_context(item)))
            return head_of(queue, item);
        if (item && item->sequence <= queue->position) {
            remove_first(queue);
            continue;
        }
        if (item && item->sequence > last_given_out(queue))
            return (struct queue_head){.kind = HEAD_MISNUMBERED};
        last = item ? item->sequence - 1 : expected;
        if (last <= queue->position || !(last = overdue_until(queue, last)))
            return (struct queue_head){.kind = HEAD_NONE};
        if (!start_has_expired(queue))
            return (struct queue_head){
                .kind = HEAD_HOLE, .first = queue->position + 1, .last = last};
        queue->position = last;
    }
}

void queue_pop(struct queue *queue, const struct queue_head *head)
{
    queue_skip_to(queue, head->last);
    if (head->kind != HEAD_HOLE)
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
        struct item *item = &queue->items[i];

        if (!item->record || item->copied)
            continue;
        item->record = xmemdup(item->record, item->record->size);
        item->copied = true;
        queue->borrowed--;
    }
}
