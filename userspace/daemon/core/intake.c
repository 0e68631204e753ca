#include "daemon/core/intake.h"

#include "daemon/core/collector.h"
#include "sensor/engine/ring.h"

enum {
    /* Between two blocks in a flood of alerts. */
    REST_MS = 25,
    GATHER_MS = 50,
    /* Between reads while a block is held back. Fewer wakes cost less CPU time. */
    HOLD_MS = 200,
    /* Activity may write one block a second, and five in a burst. */
    BLOCK_COST_MS = 1000,
    BLOCK_CREDIT_MS = 5 * BLOCK_COST_MS,
    KEEP_UP_MS = 50,
};

/* The times are those of clock_ms(). */
static struct {
    struct loop_source alerts, activity;
    uint64_t read_at, stored_at;
    uint64_t rest_until; /* alerts do not wake the loop before this */
    uint64_t gather_at;  /* the next look at the activity ring; UINT64_MAX while it is quiet */
    uint64_t blocks_paid_until; /* activity is written at once while this is near */
    bool gathered;              /* activity waits in the open block */
    bool committed;
} intake;

static void store(struct ingest_batch batch)
{
    bool any = batch.events || intake.gathered;
    uint64_t now;

    if (any)
        journal_commit(collector.journal, NULL);
    ingest_stored(collector.ingest);
    if (batch.commit)
        sensor_commit(collector.sensor);
    now = clock_ms();
    if (intake.gathered)
        intake.blocks_paid_until = MIN_OF(MAX_OF(intake.blocks_paid_until, now) + BLOCK_COST_MS,
                                          now + 2ULL * BLOCK_CREDIT_MS);
    intake.gathered = false;
    intake.committed = batch.commit;
    intake.stored_at = now;
    intake.read_at = now + (uint64_t)ingest_timeout(collector.ingest);
    /* A record that came in while the ring was not empty has woken nobody. */
    intake.gather_at = any ? now + GATHER_MS : UINT64_MAX;
    if (any && batch.commit && sensor_is_filling(collector.sensor))
        intake.read_at = now;
    intake.rest_until = batch.pressing || !batch.commit ? now + REST_MS : 0;
}

void intake_store(void)
{
    store(ingest_poll(collector.ingest));
}

/* Events that are not stored here are stored at `read_at`, within a second. */
static void gather(uint64_t now)
{
    struct ingest_batch batch = ingest_poll(collector.ingest);

    intake.gathered |= batch.events > 0;
    if (!intake.gathered || batch.pressing || !batch.commit ||
        intake.blocks_paid_until < now + BLOCK_CREDIT_MS || sensor_is_filling(collector.sensor))
        store(batch);
    else
        intake.gather_at = now + HOLD_MS;
}

static void on_alerts(struct loop_source *source, uint32_t events)
{
    (void)source;
    (void)events;
    intake.read_at = 0;
}

static void on_activity(struct loop_source *source, uint32_t events)
{
    (void)source;
    (void)events;
    if (sensor_is_filling(collector.sensor))
        intake.read_at = 0;
    else
        intake.gather_at = MIN_OF(intake.gather_at, clock_ms() + GATHER_MS);
}

int intake_listen(void)
{
    int r;

    intake.alerts =
        (struct loop_source){sensor_ring_fd(collector.sensor, PK_RING_ALERTS), EPOLLIN, on_alerts};
    intake.activity = (struct loop_source){sensor_ring_fd(collector.sensor, PK_RING_ACTIVITY),
                                           EPOLLIN | EPOLLET, on_activity};
    r = loop_add(&intake.alerts);
    return r < 0 ? r : loop_add(&intake.activity);
}

void intake_advance(void)
{
    uint64_t now = clock_ms();

    if (now >= intake.read_at)
        intake_store();
    else if (now >= intake.gather_at)
        gather(now);
}

void intake_prepare_wait(void)
{
    uint64_t now = clock_ms(), until = MIN_OF(intake.read_at, intake.gather_at);
    bool resting = now < intake.rest_until;

    loop_change(&intake.alerts, resting ? 0 : EPOLLIN);
    if (resting)
        until = MIN_OF(until, intake.rest_until);
    loop_wake_within(until - MIN_OF(until, now));
}

void intake_read_soon(void)
{
    intake.read_at = 0;
}

void intake_keep_up(void)
{
    if (clock_ms() - intake.stored_at < KEEP_UP_MS)
        return;
    intake_store();
    systemd_notify("WATCHDOG=1");
}

uint64_t intake_stored_at(void)
{
    return intake.stored_at;
}

bool intake_is_committed(void)
{
    return intake.committed;
}
