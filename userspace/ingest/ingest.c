#include "ingest/ingest.h"

#include <sys/random.h>

#include "base/clock.h"
#include "base/mem.h"
#include "ingest/programs.h"
#include "ingest/queue.h"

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
    struct ingest_shared shared; /* first, so that a session leads back here */
    struct fetches *fetches;
    struct ingest_session **sessions; /* oldest first, and so parents before their children */
    size_t session_count;
    struct table by_id;         /* the sessions that the kernel has */
    struct ingest_session *own; /* the collector's, or null */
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
static void read_clocks(struct ingest_shared *shared)
{
    uint64_t before = shared->host.clock(CLOCK_BOOTTIME);
    uint64_t wall = shared->host.clock(CLOCK_REALTIME);
    uint64_t after = shared->host.clock(CLOCK_BOOTTIME);
    uint64_t offset = wall - (before + (after - before) / 2);

    shared->now = after;
    if ((uint64_t)llabs((int64_t)(offset - shared->wall_offset)) > NS_PER_MS + (after - before))
        shared->wall_offset = offset;
}

struct ingest *ingest_new(const struct ingest_host *host)
{
    struct ingest *ingest = xcalloc(1, sizeof(*ingest));
    struct ingest_shared *shared = &ingest->shared;

    shared->host = *host;
    shared->host.clock = host->clock ?: clock_ns;
    shared->host.proc = host->proc ?: "/proc";
    if (getrandom(&shared->seed, sizeof(shared->seed), GRND_NONBLOCK) < 0)
        shared->seed = clock_ns(CLOCK_REALTIME);
    ingest->fetches = fetches_new();
    shared->programs = program_tables_new(&shared->host, ingest->fetches, shared->seed);
    shared->build_ids = build_ids_new(ingest->fetches, shared->host.proc, shared->seed);
    read_clocks(shared);
    ingest->next_sweep = shared->now + SWEEP;
    return ingest;
}

void ingest_free(struct ingest *ingest)
{
    if (!ingest)
        return;
    while (ingest->session_count)
        ingest_session_destroy(ingest->sessions[--ingest->session_count]);
    free(ingest->sessions);
    table_free(&ingest->by_id);
    fetches_free(ingest->fetches);
    build_ids_free(ingest->shared.build_ids);
    program_tables_free(ingest->shared.programs);
    rule_cache_free(&ingest->shared.rules);
    record_event_free(&ingest->shared.scratch);
    table_free_values(&ingest->shared.verdicts);
    free(ingest);
}

struct ingest_session *ingest_session_open(struct ingest *ingest,
                                           const struct ingest_session_spec *spec)
{
    struct ingest_session *session;

    read_clocks(&ingest->shared);
    session = ingest_session_new(&ingest->shared, spec);
    *ARRAY_PUSH(ingest->sessions, ingest->session_count) = session;
    if (spec->live)
        table_put(&ingest->by_id, spec->session->id, session);
    else
        ingest->own = session;
    return session;
}

void ingest_session_free(struct ingest_session *session)
{
    struct ingest *ingest;
    size_t kept = 0;

    if (!session)
        return;
    ingest = (struct ingest *)ingest_session_shared(session);
    if (table_get(&ingest->by_id, ingest_session_id(session)) == session)
        table_remove(&ingest->by_id, ingest_session_id(session));
    if (ingest->own == session)
        ingest->own = NULL;
    for (size_t i = 0; i < ingest->session_count; i++) {
        ingest_session_reparent(ingest->sessions[i], session);
        if (ingest->sessions[i] != session)
            ingest->sessions[kept++] = ingest->sessions[i];
    }
    ingest->session_count = kept;
    ingest_session_destroy(session);
}

static void take_record(const struct pk_record *record, void *argument)
{
    struct ingest *ingest = argument;
    struct ingest_session *session = table_get(&ingest->by_id, record->session);

    ingest->uncommitted.bytes += record->size;
    if (session)
        ingest_session_take(session, record);
    else if (ingest->own && record_is_numbered(record))
        losses_add_unreadable(ingest_session_losses(ingest->own));
}

static void read_and_deliver(struct ingest *ingest)
{
    const struct ingest_host *host = &ingest->shared.host;

    for (int reads = 0; reads < READS_MAX; reads++) {
        size_t count = host->read(host->context, SIZE_MAX, take_record, ingest);

        fetches_advance(ingest->fetches);
        ingest->delivery = 0;
        for (size_t i = 0; i < ingest->session_count; i++)
            ingest->delivery |= ingest_session_deliver(ingest->sessions[i]);
        ingest->uncommitted.has_flush |= (ingest->delivery & DELIVERY_FLUSHED) != 0;
        if (!(ingest->delivery & DELIVERY_UNFINISHED) || (reads && !count))
            break;
    }
}

static void tick(struct ingest *ingest)
{
    uint64_t now = ingest->shared.now, mark = 0;

    ingest->next_tick = now + TICK;
    if (now >= ingest->next_sweep && ingest->by_id.count) {
        ingest->next_sweep = now + SWEEP;
        mark = program_tables_mark(ingest->shared.programs);
    }
    for (size_t i = 0; i < ingest->session_count; i++)
        ingest_session_tick(ingest->sessions[i], mark);
}

/*
 * A waiting record is safest in its ring, where it survives a crash. But it also keeps all later
 * records there, and a session that has flushed cannot end until they are committed.
 */
static bool may_stay_in_rings(struct ingest *ingest)
{
    if (!ingest->uncommitted.polls++)
        ingest->uncommitted.since = ingest->shared.now;
    if (!(ingest->delivery & DELIVERY_HELD))
        return ingest->uncommitted.polls <= UNCOMMITTED_POLLS_MAX;
    return !ingest->uncommitted.has_flush && ingest->uncommitted.bytes <= UNCOMMITTED_BYTES_MAX &&
           ingest->shared.now < ingest->uncommitted.since + UNCOMMITTED_TIME_MAX;
}

/* Returns whether the rings may be committed. */
static bool release_rings(struct ingest *ingest)
{
    if (ingest->delivery & DELIVERY_BORROWS) {
        if (may_stay_in_rings(ingest))
            return false;
        for (size_t i = 0; i < ingest->session_count; i++)
            queue_copy_records(ingest_session_queue(ingest->sessions[i]));
    }
    memset(&ingest->uncommitted, 0, sizeof(ingest->uncommitted));
    return true;
}

struct ingest_batch ingest_poll(struct ingest *ingest)
{
    struct ingest_shared *shared = &ingest->shared;
    uint64_t events = shared->counters.events;

    read_clocks(shared);
    shared->urgent = false;
    if (!(ingest->delivery & DELIVERY_HELD))
        ingest->held_since = shared->now;
    if (shared->now >= ingest->next_tick)
        tick(ingest);
    read_and_deliver(ingest);
    shared->has_new_work = false;
    return (struct ingest_batch){.events = shared->counters.events - events,
                                 .pressing = shared->urgent || (ingest->delivery & DELIVERY_HELD),
                                 .commit = release_rings(ingest),
                                 .held = ingest->delivery & DELIVERY_HELD};
}

void ingest_stored(struct ingest *ingest)
{
    for (size_t i = 0; i < ingest->session_count; i++)
        losses_stored(ingest_session_losses(ingest->sessions[i]));
}

int ingest_timeout(const struct ingest *ingest)
{
    uint64_t now = ingest->shared.host.clock(CLOCK_BOOTTIME);

    if (ingest->shared.has_new_work || now >= ingest->next_tick)
        return 0;
    /* Each poll can cost a journal block, so the polls slow down while a look-up hangs. */
    if (ingest->delivery & DELIVERY_UNFINISHED)
        return (int)MIN_OF(WAIT_MS + (now - ingest->held_since) / NS_PER_MS / 8, WAIT_MS_MAX);
    return (int)((ingest->next_tick - now + NS_PER_MS - 1) / NS_PER_MS);
}

void ingest_count_unstored(struct ingest *ingest, struct ingest_session *session, uint64_t count)
{
    ingest->shared.counters.lost[INGEST_LOSS_JOURNAL] += count;
    ingest_session_count_unstored(session, count);
}

const struct ingest_counters *ingest_counters(const struct ingest *ingest)
{
    return &ingest->shared.counters;
}

void ingest_verdicts(const struct ingest *ingest,
                     void (*visit)(const struct ingest_verdicts *, void *), void *context)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&ingest->shared.verdicts, &at));)
        visit(entry->value, context);
}
