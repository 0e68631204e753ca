/* Sorts one session's records from both rings, and the events made in user space, by number. */
#pragma once

#include "ingest/build_id.h"
#include "ingest/losses.h"

/* If it has neither a record nor an event, it stands for a malformed record. */
struct queue_item {
    uint64_t sequence, added_at;
    const struct pk_record *record;
    struct build_id *build_id;
    struct event *event;
    bool copied; /* the record is no longer in the ring */
};

/* Borrows its arguments. `now` is CLOCK_BOOTTIME. `adopted` is as in struct ingest_session_spec. */
struct queue *queue_new(const struct pk_session *live, struct losses *losses, const uint64_t *now,
                        bool adopted);
void queue_free(struct queue *queue);

/*
 * Borrows the record until queue_copy_records(), and takes the reference to `build_id`, which may
 * be null. A record with PK_FLAG_CONTEXT has no number, and goes to the front.
 */
void queue_add_record(struct queue *queue, const struct pk_record *record,
                      struct build_id *build_id);
/* Adds a copy of an event that has its number. */
void queue_add_event(struct queue *queue, const struct event *event);

/*
 * Returns the next record or event, which is valid until one is added. Returns null if the queue is
 * empty or waits for a missing number. If it is empty, the numbers up to `expected` are missing.
 * Numbers that are overdue, and malformed records, are reported as losses.
 */
const struct queue_item *queue_peek(struct queue *queue, uint64_t expected);
/* Whether that item may wait for look-ups: not after a second, or if too much is queued. */
bool queue_may_wait(const struct queue *queue);
/* Removes that item. Others may have been added since. */
void queue_pop(struct queue *queue);
/* Returns the number of the last item removed. */
uint64_t queue_position(const struct queue *queue);
/* Skips the numbers up to `sequence`, which an earlier collector has stored. */
void queue_skip_to(struct queue *queue, uint64_t sequence);

size_t queue_length(const struct queue *queue);
/* Returns null if the item at `index` is no record. */
const struct pk_record *queue_record_at(const struct queue *queue, size_t index);
/* Whether any queued record is still in a ring. */
bool queue_borrows(const struct queue *queue);
void queue_copy_records(struct queue *queue);
/* Frees the memory of an empty queue. */
void queue_trim(struct queue *queue);
