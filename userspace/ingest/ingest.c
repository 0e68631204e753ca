#include "ingest/ingest.h"

#include <sys/random.h>

#include "base/clock.h"
#include "base/mem.h"
#include "ingest/build_id.h"
#include "ingest/programs.h"

#define READS_MAX 6 /* in one poll: a busy session can show a new hole at every read */
#define WAIT_MS 2
#define WAIT_MS_MAX 25
#define TICK NS_PER_SECOND
#define SWEEP (10 * NS_PER_SECOND)
/* How long waiting records may stay in the rings: for a missing number, and for a look-up. */
#define UNCOMMITTED_POLLS_MAX 3
#define UNCOMMITTED_BYTES_MAX (128 << 10)
#define UNCOMMITTED_TIME_MAX NS_PER_SECOND

struct ingest {
    struct ingest_sessions all;
    struct fetches *fetches;
    uint64_t next_tick, next_sweep;
    unsigned delivery;   /* the bits of enum delivery, of all sessions at the last read */
    uint64_t held_since; /* when a session began to wait for a look-up */
    struct {
        unsigned polls;
        size_t bytes;
        uint64_t since;
        bool has_flush;
    } uncommitted;
};

/*
 * The boot clock runs through a suspend, so the offset moves only if the wall clock is stepped.
 * Smaller changes are sampling noise, which could make a session's times run backwards.
 */
static void read_clocks(struct ingest_sessions *all)
{
    uint64_t before = all->host.clock(CLOCK_BOOTTIME);
    uint64_t wall = all->host.clock(CLOCK_REALTIME);
    uint64_t after = all->host.clock(CLOCK_BOOTTIME);
    uint64_t offset = wall - (before + (after - before) / 2);

    all->now = after;
    if ((uint64_t)llabs((int64_t)(offset - all->wall_offset)) > NS_PER_MS + (after - before))
        all->wall_offset = offset;
}

struct ingest *ingest_new(const struct ingest_host *host)
{
    struct ingest *ingest = xcalloc(1, sizeof(*ingest));
    struct ingest_sessions *all = &ingest->all;

    all->host = *host;
    all->host.clock = host->clock ?: clock_ns;
    all->host.proc = host->proc ?: "/proc";
    if (getrandom(&all->seed, sizeof(all->seed), GRND_NONBLOCK) < 0)
        all->seed = clock_ns(CLOCK_REALTIME);
    ingest->fetches = fetches_new();
    all->programs = program_tables_new(&all->host, ingest->fetches, all->seed);
    all->build_ids = build_ids_new(ingest->fetches, all->host.proc, all->seed);
    read_clocks(all);
    ingest->next_sweep = all->now + SWEEP;
    return ingest;
}

void ingest_free(struct ingest *ingest)
{
    if (!ingest)
        return;
    while (ingest->all.count)
        ingest_session_free(ingest->all.list[ingest->all.count - 1]);
    free(ingest->all.list);
    table_free(&ingest->all.by_id);
    fetches_free(ingest->fetches);
    build_ids_free(ingest->all.build_ids);
    program_tables_free(ingest->all.programs);
    rule_cache_free(&ingest->all.rules);
    record_event_free(&ingest->all.scratch);
    table_free_values(&ingest->all.verdicts);
    free(ingest);
}

struct ingest_session *ingest_session_open(struct ingest *ingest,
                                           const struct ingest_session_spec *spec)
{
    read_clocks(&ingest->all);
    return ingest_sessions_add(&ingest->all, spec);
}

static void take_record(const struct pk_record *record, void *argument)
{
    struct ingest *ingest = argument;

    ingest->uncommitted.bytes += record->size;
    ingest_sessions_take(&ingest->all, record);
}

static void read_and_deliver(struct ingest *ingest)
{
    const struct ingest_host *host = &ingest->all.host;

    for (int reads = 0; reads < READS_MAX; reads++) {
        size_t count = host->read(host->context, SIZE_MAX, take_record, ingest);

        fetches_advance(ingest->fetches);
        ingest->delivery = 0;
        for (size_t i = 0; i < ingest->all.count; i++)
            ingest->delivery |= ingest_session_deliver(ingest->all.list[i]);
        ingest->uncommitted.has_flush |= (ingest->delivery & DELIVERY_FLUSHED) != 0;
        if (!(ingest->delivery & DELIVERY_UNFINISHED) || (reads && !count))
            break;
    }
}

static void tick(struct ingest *ingest)
{
    uint64_t now = ingest->all.now, mark = 0;

    ingest->next_tick = now + TICK;
    if (now >= ingest->next_sweep && ingest->all.by_id.count) {
        ingest->next_sweep = now + SWEEP;
        mark = program_tables_mark(ingest->all.programs);
    }
    for (size_t i = 0; i < ingest->all.count; i++)
        ingest_session_tick(ingest->all.list[i], mark);
}

/*
 * A waiting record is safest in its ring, where it survives a crash. But it also keeps all later
 * records there, and a session that has flushed cannot end until they are committed.
 */
static bool may_stay_in_rings(struct ingest *ingest)
{
    if (!ingest->uncommitted.polls++)
        ingest->uncommitted.since = ingest->all.now;
    if (!(ingest->delivery & DELIVERY_HELD))
        return ingest->uncommitted.polls <= UNCOMMITTED_POLLS_MAX;
    return !ingest->uncommitted.has_flush && ingest->uncommitted.bytes <= UNCOMMITTED_BYTES_MAX &&
           ingest->all.now < ingest->uncommitted.since + UNCOMMITTED_TIME_MAX;
}

/* Returns whether the rings may be committed. */
static bool release_rings(struct ingest *ingest)
{
    if (ingest->delivery & DELIVERY_BORROWS) {
        if (may_stay_in_rings(ingest))
            return false;
        for (size_t i = 0; i < ingest->all.count; i++)
            ingest_session_copy_records(ingest->all.list[i]);
    }
    memset(&ingest->uncommitted, 0, sizeof(ingest->uncommitted));
    return true;
}

struct ingest_batch ingest_poll(struct ingest *ingest)
{
    struct ingest_sessions *all = &ingest->all;
    uint64_t events = all->counters.events;

    read_clocks(all);
    all->urgent = false;
    if (!(ingest->delivery & DELIVERY_HELD))
        ingest->held_since = all->now;
    if (all->now >= ingest->next_tick)
        tick(ingest);
    read_and_deliver(ingest);
    all->has_new_work = false;
    return (struct ingest_batch){.events = all->counters.events - events,
                                 .pressing = all->urgent || (ingest->delivery & DELIVERY_HELD),
                                 .commit = release_rings(ingest),
                                 .held = ingest->delivery & DELIVERY_HELD};
}

void ingest_stored(struct ingest *ingest)
{
    for (size_t i = 0; i < ingest->all.count; i++)
        ingest_session_stored(ingest->all.list[i]);
}

int ingest_timeout(const struct ingest *ingest)
{
    uint64_t now = ingest->all.host.clock(CLOCK_BOOTTIME);

    if (ingest->all.has_new_work || now >= ingest->next_tick)
        return 0;
    /* Each poll can cost a journal block, so the polls slow down while a look-up hangs. */
    if (ingest->delivery & DELIVERY_UNFINISHED)
        return (int)MIN_OF(WAIT_MS + (now - ingest->held_since) / NS_PER_MS / 8, WAIT_MS_MAX);
    return (int)((ingest->next_tick - now + NS_PER_MS - 1) / NS_PER_MS);
}

void ingest_count_unstored(struct ingest *ingest, struct ingest_session *session, uint64_t count)
{
    ingest->all.counters.lost[INGEST_LOSS_JOURNAL] += count;
    ingest_session_count_unstored(session, count);
}

const struct ingest_counters *ingest_counters(const struct ingest *ingest)
{
    return &ingest->all.counters;
}

void ingest_verdicts(const struct ingest *ingest,
                     void (*visit)(const struct ingest_verdicts *, void *), void *context)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&ingest->all.verdicts, &at));)
        visit(entry->value, context);
}
