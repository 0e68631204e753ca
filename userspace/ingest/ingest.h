/*
 * The stage between the kernel's rings and the journal. It puts records in order, turns them into
 * events, and passes them to detection. One thread uses it, in this loop:
 *
 *     struct ingest_batch batch = ingest_poll(ingest);    calls host.event, in order
 *     write the journal block;
 *     ingest_stored(ingest);
 *     if (batch.commit) sensor_commit(sensor);
 *     wait for the rings and workers_fd(), at most ingest_timeout(ingest) ms;
 *     workers_serve();
 *
 * Several polls may share one block, as long as none of them is `pressing`.
 *
 * If an event needs a build id, a user's name or a read of /proc, its session waits for that for up
 * to a second, while other sessions go on.
 */
#pragma once

#include "ingest/session.h"

struct ingest *ingest_new(const struct ingest_host *host);
/* Frees its sessions too, and cancels its workers. */
void ingest_free(struct ingest *ingest);

/* Call it after sensor_session_add(), and before the next ingest_poll(). */
struct ingest_session *ingest_session_open(struct ingest *ingest,
                                           const struct ingest_session_spec *spec);

struct ingest_batch {
    size_t events; /* delivered by this call */
    bool pressing; /* some are more than plain activity, or a flush or a look-up is waiting */
    bool commit;   /* false while records that wait for their turn are in the rings */
    bool held;     /* a session waits for a look-up */
};

/* Reads all that the rings hold, and delivers every event whose turn has come. */
struct ingest_batch ingest_poll(struct ingest *ingest);
/* Says that the events delivered so far are stored, so that their losses count as announced. */
void ingest_stored(struct ingest *ingest);
/* Returns the milliseconds, 0 to 1,000, until a poll has work even if the rings stay empty. */
int ingest_timeout(const struct ingest *ingest);

/* Counts events that the journal could not store. `session` may be null. A callback may call it. */
void ingest_count_unstored(struct ingest *ingest, struct ingest_session *session, uint64_t count);
/* The counters cover all sessions since this collector started. */
const struct ingest_counters *ingest_counters(const struct ingest *ingest);
/* Visits each rule that has had a verdict. */
void ingest_verdicts(const struct ingest *ingest,
                     void (*visit)(const struct ingest_verdicts *, void *), void *context);
