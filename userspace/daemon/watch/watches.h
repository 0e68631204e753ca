/* Beginning, listing and ending watches on cgroups. */
#pragma once

#include "daemon/sessions/request.h"

int request_watch(struct request *request);
int request_unwatch(struct request *request);
int request_watches(struct request *request);

/* Takes up the watches that were adopted, and has the kernel halt new tasks for this collector. */
int watches_resume(struct error *error);

/* The progress of watches_configure(). Zero is one that has not begun. */
struct watches_change {
    size_t done; /* of the configuration's watches */
    struct request request;
    struct buf message;
    struct table wanted, begun; /* the ids of holding sessions */
};

/* Makes the configured watches those of `config`, or returns WAITING. An error changes none. */
int watches_configure(struct watches_change *change, const struct config *config,
                      struct waiter *waiter, struct error *error);
void watches_change_free(struct watches_change *change);

/*
 * A watch's holding session. The kernel puts a task that enters a watched cgroup there, until the
 * collector has made a session for that cgroup. abi/watch.h has the terms.
 */

/*
 * Makes one with the request's policy, which takes no tasks yet. It may take `spec` over, and may
 * return WAITING. `kind` is an enum pk_holding.
 */
int holding_new(struct request *request, struct session_spec *spec, unsigned kind,
                struct session **out);
/* It takes no more tasks. The sessions that came of it go on. */
void holding_close(struct session *holding);
