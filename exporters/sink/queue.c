#include "exporters/sink/queue.h"

#include <sys/eventfd.h>

#include "base/deadline.h"
#include "base/mem.h"
#include "base/thread.h"
#include "exporters/sink/timeout.h"
#include "journal/encode.h"
#include "journal/journal.h"

enum {
    /* An event is held if fewer than this many are, times one more than its rank. */
    UNSTORED_PER_RANK = 1024,
};

struct unstored {
    uint64_t block;     /* the event belongs before this block */
    struct buf encoded; /* a struct part_entry, and the part's uncompressed payload */
};

struct sink_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int wake_fd, notify_fd;
    bool closed, reopen;

    /* Blocks that no worker has been told of. */
    bool waiting, resume;
    struct journal_position from, to;
    uint64_t waiting_since;
    struct unstored *unstored; /* the first is number `report.progress.unstored` */
    size_t unstored_count;

    /* The order that the worker is carrying out, and its last report. */
    bool busy;
    struct sink_report report;
    struct error error;
    uint64_t most_lost; /* the highest count that sink_queue_status() has returned */

    bool in_outage;
    uint64_t show_outage_until;
    struct error outage;
};

int sink_queue_new(const struct journal_position *start, const struct journal_position *end,
                   int notify_fd, struct sink_queue **out, struct error *error)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bool behind = memcmp(start->previous, end->previous, HASH_SIZE) != 0;

    if (wake_fd < 0)
        return error_errno(error, errno, "cannot make a sink's queue");
    *out = xcalloc(1, sizeof(**out));
    **out = (struct sink_queue){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wake_fd = wake_fd,
        .notify_fd = notify_fd,
        .waiting = behind,
        .resume = behind,
        .from = *start,
        .to = *end,
        .waiting_since = clock_ns(CLOCK_REALTIME),
        .report = {.progress.position = *start, .state = SINK_BEHIND},
    };
    return 0;
}

static void drop_unstored(struct sink_queue *queue, size_t count)
{
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        buf_free(&queue->unstored[i].encoded);
    queue->unstored_count -= count;
    memmove(queue->unstored, queue->unstored + count,
            queue->unstored_count * sizeof(*queue->unstored));
}

void sink_queue_free(struct sink_queue *queue)
{
    if (!queue)
        return;
    drop_unstored(queue, queue->unstored_count);
    free(queue->unstored);
    close(queue->wake_fd);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void notify_locked(struct sink_queue *queue)
{
    pthread_cond_broadcast(&queue->changed);
    if (queue->notify_fd > 0 && !queue->closed)
        eventfd_write(queue->notify_fd, 1);
}

static enum sink_state state_locked(const struct sink_queue *queue)
{
    if (queue->in_outage)
        return SINK_FAILING;
    if (queue->report.state == SINK_BEHIND && !queue->waiting && !queue->busy)
        return SINK_CAUGHT_UP;
    return (enum sink_state)queue->report.state;
}

static void add_blocks_locked(struct sink_queue *queue, const struct journal_position *at,
                              const struct journal_position *after)
{
    queue->to = *after;
    if (queue->waiting)
        return;
    queue->waiting = true;
    queue->from = *at;
    queue->waiting_since = clock_ns(CLOCK_REALTIME);
    eventfd_write(queue->wake_fd, 1);
}

void sink_queue_add_blocks(struct sink_queue *queue, const struct journal_position *at,
                           const struct journal_position *after)
{
    HOLD(&queue->lock);
    add_blocks_locked(queue, at, after);
}

static struct buf encode_event(const struct event *event)
{
    CLEANUP(block_builder_free) struct block_builder block = {0};
    struct buf encoded = {0};

    block_builder_add(&block, event);
    buf_append(&encoded, &block.parts[0]->entry, sizeof(struct part_entry));
    buf_append(&encoded, block.parts[0]->raw.data, block.parts[0]->raw.size);
    return encoded;
}

void sink_queue_add_unstored(struct sink_queue *queue, const struct event *event,
                             const struct journal_position *end)
{
    HOLD(&queue->lock);

    if (queue->unstored_count >= (size_t)UNSTORED_PER_RANK * (event_rank(event) + 1))
        return;
    *ARRAY_PUSH(queue->unstored, queue->unstored_count) =
        (struct unstored){end->block, encode_event(event)};
    add_blocks_locked(queue, end, end);
}

void sink_queue_reopen(struct sink_queue *queue)
{
    HOLD(&queue->lock);
    queue->reopen = true;
    eventfd_write(queue->wake_fd, 1);
}

void sink_queue_status(struct sink_queue *queue, const struct journal *journal,
                       struct sink_status *out)
{
    HOLD(&queue->lock);
    const struct sink_report *report = &queue->report;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    uint64_t since = queue->busy ? report->oldest_time : queue->waiting_since;
    uint64_t passed = queue->busy ? report->progress.position.events : queue->from.events;

    *out = (struct sink_status){.state = state_locked(queue),
                                .delivered = report->progress.lines,
                                .lost = report->lost,
                                .error = queue->error};
    if (queue->busy || queue->waiting) {
        /* A worker finds a loss only when it gets there, which a sink that is down does not. */
        if (journal)
            out->lost += journal_events_gone(journal, queue->busy ? report->read : passed,
                                             out->state >= SINK_FAILING);
        out->backlog = queue->to.events - MIN_OF(passed, queue->to.events);
        out->backlog_age = out->backlog && now > since ? now - since : 0;
    }
    out->lost = queue->most_lost = MAX_OF(queue->most_lost, out->lost);
    if (queue->in_outage || (out->state < SINK_FAILING && clock_ms() < queue->show_outage_until)) {
        out->state = SINK_FAILING;
        out->error = queue->outage;
    }
}

void sink_queue_wait_until_empty(struct sink_queue *queue, unsigned wait_ms)
{
    HOLD(&queue->lock);
    const struct timespec until = timespec_after(CLOCK_MONOTONIC, wait_ms);

    while (wait_ms && (queue->busy || queue->waiting) && queue->report.state != SINK_FAILED &&
           pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
}

void sink_queue_close(struct sink_queue *queue)
{
    HOLD(&queue->lock);
    queue->closed = true;
    eventfd_write(queue->wake_fd, 1);
}

int sink_queue_fd(const struct sink_queue *queue)
{
    return queue->wake_fd;
}

bool sink_queue_is_closed(struct sink_queue *queue)
{
    HOLD(&queue->lock);
    return queue->closed;
}

bool sink_queue_take_order(struct sink_queue *queue, bool idle, struct sink_order *out)
{
    HOLD(&queue->lock);
    struct sink_report *report = &queue->report;

    /* Its padding goes to the exporter too. */
    memset(out, 0, sizeof(*out));
    out->reopen = queue->reopen;
    queue->reopen = false;
    if (!idle)
        return out->reopen;
    if (queue->busy && !queue->waiting)
        notify_locked(queue);
    queue->busy = queue->waiting;
    if (!queue->waiting)
        return out->reopen;

    /* A sink for one session skips the blocks that have nothing of it. */
    if (queue->resume || queue->from.block >= report->progress.position.block)
        report->progress.position = queue->from;
    report->read = report->progress.position.events;
    report->oldest_time = queue->waiting_since;
    out->deliver = true;
    out->resume = queue->resume;
    out->from = queue->from;
    out->to = queue->to;
    out->unstored_end = report->progress.unstored + queue->unstored_count;
    queue->waiting = queue->resume = false;
    return true;
}

bool sink_queue_get_unstored(struct sink_queue *queue, uint64_t number, uint64_t block,
                             struct buf *out)
{
    HOLD(&queue->lock);
    uint64_t index = number - queue->report.progress.unstored;

    if (index >= queue->unstored_count || queue->unstored[index].block > block)
        return false;
    buf_append(out, queue->unstored[index].encoded.data, queue->unstored[index].encoded.size);
    return true;
}

void sink_queue_take_report(struct sink_queue *queue, const struct sink_report *report,
                            const struct error *error)
{
    HOLD(&queue->lock);
    const struct sink_report before = queue->report;
    size_t done = MIN_OF(report->progress.unstored - before.progress.unstored,
                         (uint64_t)queue->unstored_count);

    drop_unstored(queue, done);
    queue->report = *report;
    queue->report.progress.unstored = before.progress.unstored + done;
    queue->report.oldest_time = report->oldest_time ?: before.oldest_time;
    if (report->state != SINK_BEHIND && report->state != SINK_FAILED)
        queue->report.state = SINK_FAILING;
    queue->error = *error;
    if (queue->report.state != before.state)
        notify_locked(queue);
}

struct sink_progress sink_queue_rewind(struct sink_queue *queue)
{
    HOLD(&queue->lock);
    struct sink_report *report = &queue->report;

    if (queue->busy) {
        queue->busy = false;
        queue->waiting = queue->resume = true;
        queue->from = report->progress.position;
        queue->waiting_since = report->oldest_time;
    }
    report->lost = report->progress.lost;
    return report->progress;
}

void sink_queue_begin_outage(struct sink_queue *queue, const struct error *cause)
{
    HOLD(&queue->lock);

    queue->outage = *cause;
    if (!queue->in_outage)
        notify_locked(queue);
    queue->in_outage = true;
}

void sink_queue_end_outage(struct sink_queue *queue, unsigned show_ms)
{
    HOLD(&queue->lock);

    if (!queue->in_outage)
        return;
    queue->in_outage = false;
    queue->show_outage_until = clock_ms() + show_ms;
    notify_locked(queue);
}
