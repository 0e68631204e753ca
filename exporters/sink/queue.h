/*
 * What one sink has yet to deliver, and how it is doing. The events themselves are in the journal,
 * so the queue holds a range of blocks. It holds copies only of the essential events that the
 * journal had no room for. It lives in the collector, and so outlasts the exporter.
 */
#pragma once

#include "exporters/sink/protocol.h"

struct sink_queue;

/* It starts with the blocks from `start` to `end`. */
int sink_queue_new(const struct journal_position *start, const struct journal_position *end,
                   int notify_fd, struct sink_queue **out, struct error *error);
void sink_queue_free(struct sink_queue *queue);

/* These are for the thread that writes the journal. */

void sink_queue_add_blocks(struct sink_queue *queue, const struct journal_position *at,
                           const struct journal_position *after);
/* If the queue already has many of them, the event is dropped. The journal has counted it. */
void sink_queue_add_unstored(struct sink_queue *queue, const struct event *event,
                             const struct journal_position *end);
void sink_queue_reopen(struct sink_queue *queue);
/* With `journal`, the losses include events that retention took before the worker reached them. */
void sink_queue_status(struct sink_queue *queue, const struct journal *journal,
                       struct sink_status *out);
/* Also returns when the sink has given up, or after `wait_ms`. */
void sink_queue_wait_until_empty(struct sink_queue *queue, unsigned wait_ms);
void sink_queue_close(struct sink_queue *queue);

/* These are for the sink's proxy. */

/* An eventfd that is raised by new events, by sink_queue_reopen() and by sink_queue_close(). */
int sink_queue_fd(const struct sink_queue *queue);
bool sink_queue_is_closed(struct sink_queue *queue);
/*
 * Takes a request to reopen. With `idle`, the worker has finished its last order, and the waiting
 * events are taken too. Returns whether there was anything to take.
 */
bool sink_queue_take_order(struct sink_queue *queue, bool idle, struct sink_order *out);
/* Appends unstored event `number` if it belongs before `block`, or else returns false. */
bool sink_queue_get_unstored(struct sink_queue *queue, uint64_t number, uint64_t block,
                             struct buf *out);
/* Both arguments come from the exporter, and may be garbage. */
void sink_queue_take_report(struct sink_queue *queue, const struct sink_report *report,
                            const struct error *error);
/* The worker is gone. Puts back what it had not delivered, and returns where the next one starts.
 */
struct sink_progress sink_queue_rewind(struct sink_queue *queue);
/* The sink is failing because it has no worker. */
void sink_queue_begin_outage(struct sink_queue *queue, const struct error *cause);
/* It has a worker again. The status goes on showing the outage, if there was one, for `show_ms`. */
void sink_queue_end_outage(struct sink_queue *queue, unsigned show_ms);
