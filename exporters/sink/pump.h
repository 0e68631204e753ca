/* The inside of a sink: what its thread owns, and what it shares with the writer's thread. */
#pragma once

#include <pthread.h>

#include "exporters/format/encoder.h"
#include "exporters/sink/cursor.h"
#include "exporters/sink/transport.h"
#include "journal/reader.h"

/* An event that the journal could not store, and the block before which it belongs. */
struct unstored {
    uint64_t block;
    struct event *event;
};

struct sink {
    struct journal_watch watch;
    struct journal *journal; /* not for the sink's thread, which may outlive it */
    pthread_t thread;
    atomic_bool stopping, reopen;
    atomic_int owners;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool pending;                     /* blocks were written that the thread has not taken on */
    struct journal_position from, to; /* those blocks */
    uint64_t pending_since;
    uint64_t passed;     /* the journal's events before the first that is not delivered */
    uint64_t taken;      /* those before the first that is neither read nor counted as lost */
    uint64_t most_lost;  /* as sink_status() has given it */
    uint64_t busy_since; /* when that one was written; 0 while the thread is idle */
    struct unstored *unstored;
    size_t unstored_count;
    struct sink_status status;
    int notify_fd;

    struct transport *transport;
    const struct encoder *encoder;
    struct journal_filter filter;
    struct scanner scanner;
    struct cursor cursor;
    bool resuming; /* the cursor was behind the journal's end, and is yet to be found */
    struct decoded block;
    struct batch batch;
    struct journal_position position; /* all before it is delivered, or in the batch */
    struct journal_position delivered;
    uint64_t save_due, shed_due;
    struct event_session *host; /* for the gaps that the sink itself announces */
    uint64_t gaps;
};

void *pump_run(void *argument);
/* The last of the two threads to call it frees the sink. */
void sink_release(struct sink *sink);
/* With the lock held: gives false if the time ran out. */
bool sink_wait(struct sink *sink, uint64_t deadline);
