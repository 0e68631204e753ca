/* Sorts one session's records from both rings, and the events made in user space, by number. */
#pragma once

#include "abi/session.h"
#include "event/event.h"
#include "ingest/build_id.h"

/* `now` is borrowed, and is CLOCK_BOOTTIME. `adopted` is as in struct ingest_session_spec. */
struct queue *queue_new(const struct pk_session *live, const uint64_t *now, bool adopted);
void queue_free(struct queue *queue);

/*
 * Borrows the record until queue_copy_records(), and takes the reference to `build_id`, which may
 * be null. A record with PK_FLAG_CONTEXT has no number, and goes to the front.
 */
void queue_add_record(struct queue *queue, const struct pk_record *record,
                      struct build_id *build_id);
/* Adds a copy of an event that has its number. */
void queue_add_event(struct queue *queue, const struct event *event);

struct queue_head {
    enum {
        HEAD_NONE, /* the queue is empty, or waits for a missing number */
        HEAD_RECORD,
        HEAD_EVENT,
        HEAD_HOLE,       /* the records from `first` to `last` are lost or malformed */
        HEAD_MISNUMBERED /* a record with a number that was never given out */
    } kind;
    uint64_t first, last;
    const struct pk_record *record;
    const struct build_id *build_id;
    const struct event *event;
    bool may_wait; /* for look-ups: false after a second, or if too many records are queued */
};

/* Returns the next item. If the queue is empty, the numbers up to `expected` are missing. */
struct queue_head queue_peek(struct queue *queue, uint64_t expected);
/* Removes what the last queue_peek() returned. Items may be added in between. */
void queue_pop(struct queue *queue, const struct queue_head *head);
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
