/*
 * The writer of STATE/journal. A state folder has one, and only one thread may call it.
 *
 * A block costs about 400 bytes beyond its events, so gather events for some 100 ms before a commit
 * unless someone is waiting. The journal numbers its own events, such as checkpoints, in a host
 * session of its own. It signs a checkpoint after each EVENT_STOP.
 */
#pragma once

#include "base/error.h"
#include "journal/format.h"

struct journal;

/* A limit of zero selects the default. */
struct journal_options {
    const char *state;
    const struct event_session *host; /* for its boot id, host name and machine id; copied */
    const char *group;                /* a group that may read the journal, or null */
    uint64_t max_bytes;               /* 1 GiB */
    uint64_t max_age_seconds;         /* 30 days */
    uint64_t segment_bytes;           /* an eighth of max_bytes, and at most 16 MiB */
    uint64_t checkpoint_seconds;      /* 60 */
    /* Called for events that could not be written. May be null. */
    void (*lost)(void *context, uint64_t session, uint64_t count);
    void *context;
};

struct journal_stats {
    uint64_t blocks, events; /* ever written */
    uint64_t bytes;          /* on disk now */
    uint64_t torn_bytes;     /* cut off at journal_open() */
    int failure;             /* why events are being lost, as a negative errno; or 0 */
};

/* Something that was done to the journal's files, for the collector to announce. */
struct journal_incident {
    const char *status; /* a literal */
    char *message;      /* for free() */
};

int journal_open(const struct journal_options *options, struct journal **out, struct error *error);
/* Commits, signs a last checkpoint and flushes to disk. Stop the sinks first. */
void journal_close(struct journal *journal);

/* Copies the event into the open block. A full block is committed automatically. */
void journal_add(struct journal *journal, const struct event *event);
/*
 * Writes the open block, if it has events. If that fails, they are counted by session and announced
 * by an EVENT_LOSS once there is room, so the caller still advances the ring. On a full disk only
 * routine events are lost in this way; essential ones go into a reserve.
 */
int journal_commit(struct journal *journal, struct error *error);
/* Call about once a second. It signs, applies retention, restores files and announces losses. */
void journal_tick(struct journal *journal);
/* Takes the oldest pending incident. Returns false if there is none. */
bool journal_next_incident(struct journal *journal, struct journal_incident *out);
/* Commits and signs now, if anything is unsigned. */
int journal_checkpoint(struct journal *journal, struct error *error);

/*
 * Returns the session's highest sequence number near the end of the journal when it was opened, or
 * 0. If the ring replays a record with a number up to this one, that record is already stored.
 */
uint64_t journal_last_sequence(const struct journal *journal, uint64_t session);
void journal_stats(const struct journal *journal, struct journal_stats *out);

/* Tells a reader in the writer's process of new blocks. The functions run in the writer's thread,
 * and must not block. */
struct journal_subscriber {
    uint64_t session; /* only blocks with this session or its descendants; 0 for all */
    void (*written)(struct journal_subscriber *subscriber, const struct journal_position *at,
                    const struct journal_position *after);
    /* Called for an essential event that could not be written at `end`. The event is borrowed. */
    void (*unstored)(struct journal_subscriber *subscriber, const struct event *event,
                     const struct journal_position *end);
};

void journal_subscribe(struct journal *journal, struct journal_subscriber *subscriber);
void journal_unsubscribe(struct journal *journal, struct journal_subscriber *subscriber);

/*
 * Returns a lower bound on how many events after the first `from` retention has removed. A reader
 * that has its segment open can still read all of it, and passes false for `with_own_segment`.
 */
uint64_t journal_events_gone(const struct journal *journal, uint64_t from, bool with_own_segment);

struct journal_view {
    const char *state;
    const uint8_t *id;
    const struct event_session *host;
    struct journal_position end;
};

struct journal_view journal_view(const struct journal *journal);
