/*
 * How the collector waits without blocking. A step that needs a worker starts one and returns
 * WAITING, which its callers pass up like an error. The worker's callback only keeps the result and
 * wakes the waiter. The loop then runs the whole operation again from its start, and this time the
 * step returns its result.
 *
 * So every check is made again after each wait, and no pointer to a session is held across one. An
 * operation must change nothing that others can see before its last wait, or must note that it has.
 */
#pragma once

#include "base/table.h"
#include "base/worker.h"

#define WAITING (-EINPROGRESS)

/* Zero is a valid one, which is due. */
struct waiter {
    uint64_t due; /* by clock_ms() */
    struct table calls;
};

/* Whether to run the operation again now. If so, it is not due again until it is woken. */
bool waiter_take_turn(struct waiter *waiter);
/* For a wait that no callback ends: makes the waiter due after this long, and returns WAITING. */
int waiter_retry(struct waiter *waiter, unsigned ms);

/*
 * Runs the job once for each `key`, and returns WAITING until it has ended. The callbacks of `call`
 * are not used. Each message from the worker must be one pack_bytes(); `answer` then reads all
 * their contents, even if the job failed. It borrows from the waiter.
 */
int waiter_call(struct waiter *waiter, uint64_t key, struct worker_call call,
                struct unpacker *answer, struct error *error);
/* For the worker: sends one such message. */
int waiter_answer(const struct buf *contents);
/* Fails unless all of the answer was read without a fault. */
int waiter_check_answer(const struct unpacker *answer, const struct worker_job *job,
                        struct error *error);
/* Cancels its calls, and forgets their answers. */
void waiter_clear(struct waiter *waiter);

/* The end of one asynchronous call, as its callback leaves it for the operation. */
struct outcome {
    struct waiter *waiter;
    int result; /* WAITING while the call runs */
    struct error error;
};

/* Returns `outcome`, as the context of the call. */
struct outcome *outcome_begin(struct outcome *outcome, struct waiter *waiter);
void outcome_end(struct outcome *outcome, int result, const struct error *error);
int outcome_result(const struct outcome *outcome, struct error *error);
