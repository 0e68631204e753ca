/*
 * The stage between the kernel's rings and the journal. It puts records in order, turns them into
 * events, and passes them to detection. One thread uses it, in this loop:
 *
 *     struct detect_batch batch = detect_poll(ingest);    calls host.event, in order
 *     write the journal block;
 *     detect_stored(ingest);
 *     if (batch.commit) sensor_commit(sensor);
 *     wait for the rings and workers_fd(), at most detect_timeout(ingest) ms;
 *     workers_serve();
 *
 * Several polls may share one block, as long as none of them is `pressing`.
 *
 * If an event needs a build id, a user's name or a read of /proc, its session waits for that for up
 * to a second, while other sessions go on.
 */
#pragma once

#include "ingest/session.h"
#include "ingest/variables.h"

struct detect *detect_new(const struct detect_host *host);
/* Frees its sessions too, and cancels its workers. */
void detect_free(struct detect *ingest);

/* Call it after sensor_session_start(), and before the next detect_poll(). */
struct detect_session *detect_session_open(struct detect *ingest,
                                           const struct detect_session_spec *spec);
void detect_session_free(struct detect_session *session);

struct detect_batch {
    size_t events; /* delivered by this call */
    bool pressing; /* some are more than plain activity, or a flush or a look-up is waiting */
    bool commit;   /* false while records that wait for their turn are in the rings */
    bool held;     /* a session waits for a look-up */
};

/* Reads all that the rings hold, and delivers every event whose turn has come. */
struct detect_batch detect_poll(struct detect *ingest);
/* Says that the events delivered so far are stored, so that their losses count as announced. */
void detect_stored(struct detect *ingest);
/* Returns the milliseconds, 0 to 1,000, until a poll has work even if the rings stay empty. */
int detect_timeout(const struct detect *ingest);

/* Counts events that the journal could not store. `session` may be null. A callback may call it. */
void detect_count_unstored(struct detect *ingest, struct detect_session *session, uint64_t count);
/* The counters cover all sessions since this collector started. */
const struct detect_counters *detect_counters(const struct detect *ingest);
/* Visits each rule that has had a verdict. */
void detect_verdicts(const struct detect *ingest,
                     void (*visit)(const struct detect_verdicts *, void *), void *context);
