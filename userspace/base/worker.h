/*
 * A worker is a short-lived process that does one job with one user's rights, under a deadline, a
 * memory cap and a seccomp filter. Its caller never waits for it, and trusts nothing that it sends.
 * One thread of a process uses all of this.
 */
#pragma once

#include "base/worker_job.h"

#define WORKER_MESSAGE_MAX (64U << 20)

struct worker;

struct worker_call {
    const struct worker_job *job;
    const struct user *user; /* whose rights it has, or null for nobody's */
    const struct buf *request;
    const int *fds; /* at most WORKER_FDS_MAX */
    size_t fd_count;

    /*
     * Gets each message of worker_send(). `fd` is borrowed, and -1 if none came. A negative result
     * ends the job, with `error` as its cause. So does a message that was not read to its end
     * without a fault; check unpack_done() before acting on one.
     */
    int (*receive)(void *context, struct unpacker *message, int fd, struct error *error);
    /*
     * Called once, last, and never from within worker_start(). `result` is negative if the job
     * failed or could not start, or if its worker crashed, hung or sent garbage. The worker is
     * freed afterwards. It may start and cancel other workers.
     */
    void (*done)(void *context, int result, const struct error *error);
    void *context;
};

/*
 * Copies all that it needs of `call`. Only a few workers of one user run at once; more wait their
 * turn, and other users' do not wait for them.
 */
struct worker *worker_start(const struct worker_call *call);
/* Ends the job and frees the worker, with no further callback. Not for use in its own callbacks. */
void worker_cancel(struct worker *worker);
/* Blocks until the worker's `done` has returned, and serves no other. For start-up and tests. */
void worker_wait(struct worker *worker);

/* Readable when workers_serve() has work. */
int workers_fd(void);
/* Gives one worker a turn of a few milliseconds at most, and calls its callbacks. */
void workers_serve(void);
/* Cancels every job, and ends the process that workers are forked from. */
void workers_stop(void);
