/*
 * When the rings are read and the journal is written. Alerts are written at once. Plain activity is
 * read soon, while /proc still knows its processes, but shares a block with what follows it, since
 * each block is compressed alone. Until that block is written, its records stay in the ring.
 */
#include "daemon/collector.h"

enum {
    /* Between two blocks in a flood of alerts. */
    REST_MS = 25,
    GATHER_MS = 50,
    /* Between reads while a block is held back. Each wake finds the caches cold. */
    HOLD_MS = 200,
    /* Activity earns itself a block each second, and may save up five. */
    BLOCK_COST_MS = 1000,
    BLOCK_CREDIT_MS = 5 * BLOCK_COST_MS,
};

static void store(struct collector *collector, struct detect_batch batch)
{
    bool any = batch.events || collector->gathered;
    uint64_t now;

    if (any)
        journal_commit(collector->journal, NULL);
    detect_stored(collector->detect);
    if (batch.commit)
        sensor_commit(collector->sensor);
    now = clock_ms();
    if (collector->gathered)
        collector->blocks_paid_until =
            MIN_OF(MAX_OF(collector->blocks_paid_until, now) + BLOCK_COST_MS,
                   now + 2ULL * BLOCK_CREDIT_MS);
    collector->gathered = false;
    collector->committed = batch.commit;
    collector->collected_at = now;
    collector->read_at = now + (uint64_t)detect_timeout(collector->detect);
    /* A record that came in while the ring was not empty has woken nobody. */
    collector->gather_at = any ? now + GATHER_MS : UINT64_MAX;
    if (any && batch.commit && sensor_is_filling(collector->sensor))
        collector->read_at = now;
    collector->rest_until = batch.pressing || !batch.commit ? now + REST_MS : 0;
}

void collect(struct collector *collector)
{
    store(collector, detect_poll(collector->detect));
}

/* What is not written here is at `read_at`, within a second. */
static void gather(struct collector *collector, uint64_t now)
{
    struct detect_batch batch = detect_poll(collector->detect);

    collector->gathered |= batch.events > 0;
    if (!collector->gathered || batch.pressing || !batch.commit ||
        collector->blocks_paid_until < now + BLOCK_CREDIT_MS ||
        sensor_is_filling(collector->sensor))
        store(collector, batch);
    else
        collector->gather_at = now + HOLD_MS;
}

static void on_alerts(struct collector *collector, struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    collector->read_at = 0;
}

static void on_activity(struct collector *collector, struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    if (sensor_is_filling(collector->sensor))
        collector->read_at = 0;
    else
        collector->gather_at = MIN_OF(collector->gather_at, clock_ms() + GATHER_MS);
}

int intake_listen(struct collector *collector)
{
    int r;

    collector->alerts =
        (struct watch){sensor_ring_fd(collector->sensor, PK_RING_ALERTS), EPOLLIN, on_alerts};
    collector->activity = (struct watch){sensor_ring_fd(collector->sensor, PK_RING_ACTIVITY),
                                         EPOLLIN | EPOLLET, on_activity};
    r = watch_add(collector, &collector->alerts);
    return r < 0 ? r : watch_add(collector, &collector->activity);
}

void intake_advance(struct collector *collector)
{
    uint64_t now = clock_ms();

    if (now >= collector->read_at)
        collect(collector);
    else if (now >= collector->gather_at)
        gather(collector, now);
}

uint64_t intake_prepare_wait(struct collector *collector)
{
    uint64_t until = MIN_OF(collector->read_at, collector->gather_at);
    bool resting = clock_ms() < collector->rest_until;

    watch_change(collector, &collector->alerts, resting ? 0 : EPOLLIN);
    return resting ? MIN_OF(until, collector->rest_until) : until;
}
