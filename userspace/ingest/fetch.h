/*
 * A fetch makes system calls that need root's rights and that a member can block, such as reading
 * its /proc/PID/cmdline or opening its program. It runs on a thread of its own. Each user has a
 * separate queue, so fetches that hang delay only that user's later ones.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum fetch_state {
    FETCH_QUEUED,
    FETCH_RUNNING,
    FETCH_PARSING, /* a worker has the result; the fetch keeps its place in the user's queue */
    FETCH_DONE,    /* also if it waited so long in the queue that it never ran */
};

/* The first member of a larger struct, which only the thread may use while the fetch is running. */
struct fetch {
    /* Runs on the thread. */
    void (*run)(struct fetch *fetch);
    /* Runs in fetches_advance() after `run`, and returns the next state. Null means FETCH_DONE. */
    enum fetch_state (*finish)(struct fetch *fetch);
    void (*free)(struct fetch *fetch);

    enum fetch_state state;
    unsigned references;
    uint64_t queued_at, started_at; /* CLOCK_MONOTONIC */
    pthread_t thread;
};

struct fetches *fetches_new(void);
/* Waits up to a second for the running threads, and abandons those that still hang. */
void fetches_free(struct fetches *fetches);
/*
 * Starts queued fetches and finishes those that have returned. Most take microseconds, so it waits
 * for the threads that it has just started, but for no more than 2 ms in all.
 */
void fetches_advance(struct fetches *fetches);

/* Queues a fetch whose callbacks are set, and gives the caller one reference to it. */
void fetch_start(struct fetches *fetches, uint32_t uid, struct fetch *fetch);
void fetch_unref(struct fetch *fetch);
/* Whether it was queued more than a second ago. */
bool fetch_is_overdue(const struct fetch *fetch);
