/* One session's way from records to events, findings and notices. ingest.h opens it. */
#pragma once

#include "ingest/counters.h"
#include "ingest/host.h"
#include "ingest/records.h"
#include "ingest/ruleset.h"

struct ingest_session_spec {
    void *owner;
    const struct event_session *session; /* copied */
    struct pk_session *live;             /* sensor_session(); null for the collector's own */
    struct ingest_session *parent;       /* or null */
    /* As in `live`, then nulls. What events need of them is copied. */
    const struct policy *layers[PK_LAYERS_MAX];
    bool adopted; /* it started before this collector did: see ingest_session_replay() */
};

void ingest_session_free(struct ingest_session *session);

/*
 * After a restart, and before the first ingest_poll(), call this with each stored event in order.
 * The session regains its processes, findings and counters, and skips the records already stored.
 */
void ingest_session_replay(struct ingest_session *session, const struct event *event);
/* Call it right after sensor_session_set_layer(). Queued records keep their earlier policy. */
void ingest_session_set_layer(struct ingest_session *session, unsigned index,
                              const struct policy *policy);

/*
 * Numbers a copy of an event that was made in user space, for a later ingest_poll() to deliver. It
 * sets the session and sequence, and the time, severity and policy if they are zero.
 */
void ingest_emit(struct ingest_session *session, const struct event *event);
/* Announces a runtime of container/opaque.h once. Null means none. An exec of one does this too. */
void ingest_opaque(struct ingest_session *session, const char *runtime);

/*
 * Asks for all that has happened so far: queued records and events, losses, and the latest count
 * of each finding. To end a session: flush, wait, emit the stop event, flush, wait, free.
 */
void ingest_session_flush(struct ingest_session *session);
/* Whether ingest_poll() has delivered all that the last flush asked for. */
bool ingest_session_flushed(const struct ingest_session *session);

/* Returns the last denial shown to the user here or below, or null. The next poll frees it. */
const struct event *ingest_last_denial(const struct ingest_session *session);
/* The counters include the sessions below it. */
const struct ingest_counters *ingest_session_counters(const struct ingest_session *session);
/* Appends the summary that closes a run: escaped lines, each with its newline and no "picket: ". */
void ingest_session_summary(const struct ingest_session *session, struct buf *out);

#define INGEST_HOOK_MAX 16384 /* bytes of a request, and of a reply */

/*
 * Takes the request of `picket hook` from the member `pid`, and appends the reply. Call
 * ingest_poll() first, so that the reply includes the latest denial. Returns -EINVAL for a
 * malformed request, and -EAGAIN past the session's rate limit.
 */
int ingest_tool_call(struct ingest_session *session, uint32_t pid, struct text request,
                     struct buf *reply);

/* The rest is for ingest.c. ------------------------------------------------------------------- */

/* All sessions, and what they share. */
struct ingest_sessions {
    struct ingest_session **list; /* oldest first, and so parents before their children */
    size_t count;
    struct table by_id;         /* the sessions that the kernel has */
    struct ingest_session *own; /* the collector's, or null */

    struct ingest_host host;
    uint64_t now;         /* CLOCK_BOOTTIME at the last poll or open */
    uint64_t wall_offset; /* from that clock to the time since 1970 */
    uint64_t seed;
    struct program_tables *programs;
    struct build_ids *build_ids;
    struct rule_cache rules;
    struct record_event scratch;

    struct ingest_counters counters;
    struct table verdicts;
    bool has_new_work; /* an event was emitted or a flush was asked for, since the last poll */
    bool urgent;       /* as in struct ingest_batch */
};

struct ingest_session *ingest_sessions_add(struct ingest_sessions *all,
                                           const struct ingest_session_spec *spec);
/* Queues a record for its session. */
void ingest_sessions_take(struct ingest_sessions *all, const struct pk_record *record);

enum delivery {
    DELIVERY_UNFINISHED = 1 << 0, /* items or a flush are left */
    DELIVERY_HELD = 1 << 1,       /* the next record waits for a look-up */
    DELIVERY_BORROWS = 1 << 2,    /* some of the records that are left are still in a ring */
    DELIVERY_FLUSHED = 1 << 3,    /* a flush has just finished */
};

/* Delivers the events whose turn has come, and returns bits of enum delivery. */
unsigned ingest_session_deliver(struct ingest_session *session);
/* The work of each second. If `mark` is not 0, it is from program_tables_mark(). */
void ingest_session_tick(struct ingest_session *session, uint64_t mark);
/* Copies the queued records out of the rings. */
void ingest_session_copy_records(struct ingest_session *session);
void ingest_session_stored(struct ingest_session *session);
void ingest_session_count_unstored(struct ingest_session *session, uint64_t count);
