#include "daemon/core/waiter.h"

#include "base/deadline.h"
#include "base/loop.h"
#include "base/mem.h"

struct call {
    struct outcome outcome; /* first, so that it is the callbacks' context too */
    struct worker *worker;
    struct buf answer;
};

bool waiter_take_turn(struct waiter *waiter)
{
    uint64_t now = clock_ms();

    if (now < waiter->due) {
        loop_wake_within(waiter->due - now);
        return false;
    }
    waiter->due = UINT64_MAX;
    return true;
}

int waiter_retry(struct waiter *waiter, unsigned ms)
{
    waiter->due = MIN_OF(waiter->due, clock_ms() + ms);
    loop_wake_within(ms);
    return WAITING;
}

struct outcome *outcome_begin(struct outcome *outcome, struct waiter *waiter)
{
    outcome->waiter = waiter;
    outcome->result = WAITING;
    return outcome;
}

void outcome_end(struct outcome *outcome, int result, const struct error *error)
{
    /* A worker chooses its result, and must not be able to make its caller wait for ever. */
    outcome->result = result == WAITING ? -EIO : MIN_OF(result, 0);
    if (result < 0)
        outcome->error = *error;
    waiter_retry(outcome->waiter, 0);
}

int outcome_result(const struct outcome *outcome, struct error *error)
{
    if (outcome->result < 0 && outcome->result != WAITING)
        *error = outcome->error;
    return outcome->result;
}

static int on_message(void *context, struct unpacker *message, int fd, struct error *error)
{
    struct buf *answer = &((struct call *)context)->answer;
    struct text contents = unpack_bytes(message);

    (void)fd;
    if (answer->size + contents.size > WORKER_MESSAGE_MAX)
        return error_set(error, EMSGSIZE, "a worker's answer is too long");
    buf_append(answer, contents.data, contents.size);
    return 0;
}

static void on_done(void *context, int result, const struct error *error)
{
    outcome_end(context, result, error);
}

int waiter_call(struct waiter *waiter, uint64_t key, struct worker_call call,
                struct unpacker *answer, struct error *error)
{
    struct call *known;

    key = table_key(key, call.job->name, strlen(call.job->name));
    known = table_get(&waiter->calls, key);
    if (!known) {
        known = xcalloc(1, sizeof(*known));
        table_put(&waiter->calls, key, known);
        call.receive = on_message;
        call.done = on_done;
        call.context = outcome_begin(&known->outcome, waiter);
        known->worker = worker_start(&call);
    }
    *answer = (struct unpacker){.rest = {known->answer.data, known->answer.size}};
    return outcome_result(&known->outcome, error);
}

int waiter_answer(const struct buf *contents)
{
    AUTO_BUF struct buf message = {0};

    pack_bytes(&message, contents->data, contents->size);
    return worker_send(&message, -1);
}

int waiter_check_answer(const struct unpacker *answer, const struct worker_job *job,
                        struct error *error)
{
    if (unpack_done(answer))
        return 0;
    return error_set(error, EBADMSG, "the worker that %s sent a malformed answer", job->name);
}

void waiter_clear(struct waiter *waiter)
{
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&waiter->calls, &position));) {
        struct call *call = entry->value;

        if (call->outcome.result == WAITING)
            worker_cancel(call->worker);
        buf_free(&call->answer);
    }
    table_free_values(&waiter->calls);
    *waiter = (struct waiter){0};
}
