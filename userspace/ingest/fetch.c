#include "ingest/fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/thread.h"

#define TIMEOUT NS_PER_SECOND
#define GRACE (2 * NS_PER_MS)
#define ACTIVE_MAX 8
#define QUEUED_MAX 512

/* Oldest first. Only the first ACTIVE_MAX may run. */
struct user_queue {
    struct fetch *items[QUEUED_MAX];
    size_t count;
};

struct fetches {
    struct table queues; /* by uid */
    size_t count;
};

struct fetches *fetches_new(void)
{
    return xcalloc(1, sizeof(struct fetches));
}

void fetch_unref(struct fetch *fetch)
{
    if (fetch && !--fetch->references)
        fetch->free(fetch);
}

bool fetch_is_overdue(const struct fetch *fetch)
{
    return clock_ns(CLOCK_MONOTONIC) > fetch->queued_at + TIMEOUT;
}

static bool is_stuck(const struct user_queue *queue)
{
    return queue->count >= ACTIVE_MAX && queue->items[ACTIVE_MAX - 1]->state != FETCH_QUEUED &&
           fetch_is_overdue(queue->items[ACTIVE_MAX - 1]);
}

void fetch_start(struct fetches *fetches, uint32_t uid, struct fetch *fetch)
{
    struct user_queue *queue = table_get(&fetches->queues, uid);

    if (!queue) {
        queue = xcalloc(1, sizeof(*queue));
        table_put(&fetches->queues, uid, queue);
    }
    fetch->references = 1;
    fetch->queued_at = clock_ns(CLOCK_MONOTONIC);
    fetch->state = queue->count == QUEUED_MAX || is_stuck(queue) ? FETCH_DONE : FETCH_QUEUED;
    if (fetch->state == FETCH_DONE)
        return;
    fetch->references++;
    queue->items[queue->count++] = fetch;
    fetches->count++;
}

static void *run(void *fetch)
{
    ((struct fetch *)fetch)->run(fetch);
    return NULL;
}

static bool join(const struct fetch *fetch, uint64_t until)
{
    const struct timespec deadline = {(time_t)(until / NS_PER_SECOND),
                                      (long)(until % NS_PER_SECOND)};

    return pthread_clockjoin_np(fetch->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;
}

/* Drops the fetches that are done, and starts those that there is room for. */
static void start_queued(struct fetches *fetches, struct user_queue *queue)
{
    size_t kept = 0;

    for (size_t i = 0; i < queue->count; i++) {
        struct fetch *fetch = queue->items[i];

        if (fetch->state == FETCH_QUEUED && kept < ACTIVE_MAX) {
            fetch->started_at = clock_ns(CLOCK_MONOTONIC);
            fetch->state =
                thread_start(&fetch->thread, run, fetch) < 0 ? FETCH_DONE : FETCH_RUNNING;
        } else if (fetch->state == FETCH_QUEUED && fetch_is_overdue(fetch)) {
            fetch->state = FETCH_DONE;
        }
        if (fetch->state == FETCH_DONE)
            fetch_unref(fetch);
        else
            queue->items[kept++] = fetch;
    }
    fetches->count -= queue->count - kept;
    queue->count = kept;
}

/* Returns whether any thread has returned. */
static bool finish_running(struct user_queue *queue, uint64_t until)
{
    bool any = false;

    for (size_t i = 0; i < MIN_OF(queue->count, ACTIVE_MAX); i++) {
        struct fetch *fetch = queue->items[i];

        if (fetch->state == FETCH_RUNNING &&
            join(fetch, MIN_OF(until, fetch->started_at + GRACE))) {
            fetch->state = fetch->finish ? fetch->finish(fetch) : FETCH_DONE;
            any = true;
        }
    }
    return any;
}

void fetches_advance(struct fetches *fetches)
{
    uint64_t until = fetches->count ? clock_ns(CLOCK_MONOTONIC) + GRACE : 0;
    struct table_entry *entry;

    for (size_t at = 0; fetches->count && (entry = table_next(&fetches->queues, &at));) {
        do
            start_queued(fetches, entry->value);
        while (finish_running(entry->value, until) && clock_ns(CLOCK_MONOTONIC) < until);
    }
}

void fetches_free(struct fetches *fetches)
{
    uint64_t until = clock_ns(CLOCK_MONOTONIC) + TIMEOUT;
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&fetches->queues, &at));) {
        const struct user_queue *queue = entry->value;

        for (size_t i = 0; i < queue->count; i++) {
            /* A thread that hangs still uses its fetch, so that one is never freed. */
            if (queue->items[i]->state == FETCH_RUNNING && !join(queue->items[i], until))
                pthread_detach(queue->items[i]->thread);
            else
                fetch_unref(queue->items[i]);
        }
    }
    table_free_values(&fetches->queues);
    free(fetches);
}
