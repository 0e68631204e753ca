/*
 * A request on the control socket. Who asks is known from the kernel alone. A handler that returns
 * WAITING is run again, with the same request, when its waiter is due: see daemon/core/waiter.h.
 */
#pragma once

#include "daemon/core/client.h"
#include "daemon/sessions/session.h"
#include "daemon/sessions/swaps.h"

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
bool request_may_see(const struct request *request, const struct session *session);
/* Finds the session that TAG_TARGET names, if the peer may control it. */
int request_target(struct request *request, struct session **out);
/* Replies with an id and a word, as JSON if that was asked for. */
void request_put_outcome(struct request *request, uint64_t id, const char *state);
