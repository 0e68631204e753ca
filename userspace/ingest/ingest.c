/* The poll: read the rings, hand on what is in order, and do the periodic work. */
#include <sys/random.h>

#include "detect/findings.h"
#include "ingest/state.h"

#define READS_MAX 6       /* in one poll: a busy session can show a new hole at every read */
#define UNCOMMITTED_MAX 3 /* polls for which waiting records may hold on to the rings */
#define WAIT_MS 2
#define TICK NS_PER_SECOND
#define SWEEP (10 * NS_PER_SECOND)

/*
 * The boot clock runs through a suspend, so only a step of the wall clock moves the offset. Smaller
 * changes are noise from sampling, which would let one session's times run backwards.
 */
static void read_clocks(struct detect *detect)
{
    uint64_t before = detect->host.clock(CLOCK_BOOTTIME);
    uint64_t wall = detect->host.clock(CLOCK_REALTIME);
    uint64_t after = detect->host.clock(CLOCK_BOOTTIME);
    uint64_t offset = wall - (before + (after - before) / 2);

    detect->now = after;
    if ((uint64_t)llabs((int64_t)(offset - detect->wall_offset)) > NS_PER_MS + (after - before))
        detect->wall_offset = offset;
}

uint64_t wall_time(const struct detect *detect)
{
    return detect->host.clock(CLOCK_REALTIME);
}

struct detect *detect_new(const struct detect_host *host)
{
    struct detect *detect = xcalloc(1, sizeof(*detect));

    detect->host = *host;
    if (!host->clock)
        detect->host.clock = clock_ns;
    detect->lookups.proc = host->proc ? host->proc : "/proc";
    if (getrandom(&detect->seed, sizeof(detect->seed), GRND_NONBLOCK) < 0)
        detect->seed = clock_ns(CLOCK_REALTIME);
    detect->lookups.seed = detect->seed;
    read_clocks(detect);
    detect->next_sweep = detect->now + SWEEP;
    return detect;
}

void detect_free(struct detect *detect)
{
    struct table_entry *entry;

    if (!detect)
        return;
    for (size_t at = 0; (entry = table_next(&detect->sessions, &at)); at = 0)
        detect_session_free(entry->value);
    table_free(&detect->sessions);
    table_free(&detect->by_id);
    table_free_values(&detect->verdicts);
    lookups_free(&detect->lookups);
    for (size_t i = 0; i < PK_TEXTS; i++)
        buf_free(&detect->scratch[i]);
    buf_free(&detect->masked);
    buf_free(&detect->folder.reversed);
    buf_free(&detect->folder.path);
    for (size_t i = 0; i < PK_LAYERS_MAX; i++)
        rule_table_drop(detect->last_rules[i]);
    free(detect);
}

static bool needs_action(const struct pk_record *record)
{
    return record->type == PK_EMPTY || record->type == PK_TASK_LIMIT ||
           (record->flags & PK_FLAG_DESTROY);
}

static bool is_numbered(const struct pk_record *record)
{
    return record->type != PK_EMPTY && !(record->flags & PK_FLAG_CONTEXT);
}

static void take_record(const struct pk_record *record, void *argument)
{
    struct detect *detect = argument;
    struct detect_session *session = table_get(&detect->by_id, record->session);

    if (!session) {
        if (detect->own && is_numbered(record))
            detect->own->unreadable++;
        return;
    }
    if (needs_action(record) && detect->host.act)
        detect->host.act(detect->host.context, session->owner, record);
    if (is_numbered(record)) {
        queue_record(session, record);
    } else if (record->type == PK_EXEC && record_valid(record)) {
        programs_make_room(session);
        programs_keep(session, record->actor.process.image, program_from_exec(session, record));
    }
}

static void deliver(struct detect *detect)
{
    struct detect_session *list = take_ptr(detect->busy);

    while (list) {
        struct detect_session *session = list;

        list = session->next_busy;
        detect->pressing |= session->queue.flush != FLUSH_DONE;
        queue_deliver(session);
        session->busy = false;
        if (queue_waits(&session->queue))
            session_wake(session);
    }
}

static void tick(struct detect *detect)
{
    struct table_entry *entry;

    detect->next_tick = detect->now + TICK;
    for (size_t at = 0; (entry = table_next(&detect->sessions, &at));) {
        losses_announce(entry->value);
        findings_report(entry->value, false);
        ruleset_tick(entry->value);
    }
}

/*
 * A record that waits is safest in its ring, where it outlives a crash. But it also keeps all the
 * others there, so after a few polls it is copied out.
 */
static bool settle(struct detect *detect)
{
    bool borrowed = false;

    for (struct detect_session *session = detect->busy; session; session = session->next_busy)
        borrowed |= queue_borrows(&session->queue);
    if (borrowed && ++detect->uncommitted <= UNCOMMITTED_MAX)
        return false;
    for (struct detect_session *session = detect->busy; session; session = session->next_busy)
        queue_copy_records(&session->queue);
    detect->uncommitted = 0;
    return true;
}

struct detect_batch detect_poll(struct detect *detect)
{
    read_clocks(detect);
    detect->handed = 0;
    detect->pressing = false;
    if (detect->now >= detect->next_tick)
        tick(detect);
    for (int reads = 0; reads < READS_MAX; reads++) {
        size_t count = detect->host.read(detect->host.context, SIZE_MAX, take_record, detect);

        deliver(detect);
        if (!detect->busy || (reads && !count))
            break;
    }
    if (detect->now >= detect->next_sweep) {
        detect->next_sweep = detect->now + SWEEP;
        programs_sweep(detect);
    }
    detect->fresh_work = false;
    return (struct detect_batch){
        .events = detect->handed, .pressing = detect->pressing, .commit = settle(detect)};
}

void detect_stored(struct detect *detect)
{
    struct table_entry *entry;

    if (!detect->losses_handed)
        return;
    detect->losses_handed = false;
    for (size_t at = 0; (entry = table_next(&detect->sessions, &at));) {
        struct detect_session *session = entry->value;

        for (size_t cause = 0; cause < PK_LOSS_COUNT; cause++)
            __atomic_store_n(&session->live->announced[cause], session->losses_handed[cause],
                             __ATOMIC_RELAXED);
    }
}

int detect_timeout(const struct detect *detect)
{
    uint64_t now = detect->host.clock(CLOCK_BOOTTIME);

    if (detect->fresh_work || now >= detect->next_tick)
        return 0;
    if (detect->busy)
        return WAIT_MS;
    return (int)((detect->next_tick - now + NS_PER_MS - 1) / NS_PER_MS);
}
