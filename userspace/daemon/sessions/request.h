/*
 * A request on the control socket. Who asks is known from the kernel alone. A handler that returns
 * WAITING is run again, with the same request, when its waiter is due: see daemon/core/waiter.h.
 */
#pragma once

#include "daemon/sessions/session.h"
#include "daemon/sessions/swaps.h"
#include "sensor/labels/finds.h"

struct request {
    /* These are set anew for each run of the handler. */
    struct client *client; /* null for a watch of the configuration */
    struct message message;
    uid_t uid;
    gid_t gid;
    uint32_t pid;
    struct session *within; /* the session that the peer is a member of, or null */
    bool json;
    struct buf reply; /* begun as a MESSAGE_DONE, unless `subject` is set */
    struct error *error;

    /* These last from one run to the next. */
    struct waiter *waiter;
    struct policy_load policy; /* the one in the message */
    struct session *draft;     /* a session that is being prepared */
    struct swaps swaps;
    uint64_t subject;          /* the id of the session that an earlier run chose or acted on */
    uint64_t deadline;         /* for the handler's own use */
    struct event *last_denial; /* a copy, as the first run of `picket allow` found it */
};

/* A handler returns this if it has sent the reply itself, or none is due. */
#define REQUEST_ANSWERED 1

/* Cancels all that the request waits for, and frees what it holds. */
void request_clear(struct request *request);
/* Fills in `policy.cached`. */
int request_load_policy(struct request *request);
/* Whether root asks from outside any session. It has no quota, and sees totals over all users. */
bool request_is_roots(const struct request *request);
bool request_may_see(const struct request *request, const struct session *session);
/* Finds the session that TAG_TARGET names, if the peer may control it. */
int request_target(struct request *request, struct session **out);
/* Replies with an id and a word, as JSON if that was asked for. Neither is escaped. */
void request_put_outcome(struct request *request, const char *id, const char *state);

/* Who may have a new session, under which policies, and what they are told of that. */

int admit_caller(const struct request *request);
/*
 * Checks the caller's quota, and chooses the draft's policies. Returns an enum pk_record_level, or
 * WAITING.
 */
int admit_draft(struct request *request);
/* For gVisor or a virtual machine: audits where the caller may choose that, and chose no mode. */
void admit_sandbox(struct session *session, const char *runtime, struct guard_report *report);
/* Adds notes on the engine and on the policies that the caller did not ask for. */
void admit_tell(struct request *request, const struct session *session);
