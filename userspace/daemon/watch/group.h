/*
 * From a holding session to a session of their own: the processes that came by one anchor, which
 * is a cgroup that a watch's pattern matches, or a container's pid namespace.
 */
#pragma once

#include "daemon/sessions/session.h"
#include "daemon/watch/process.h"

struct group {
    uint64_t holding_id, anchor;
    unsigned round; /* for the caller */
    struct waiter waiter;
    struct session *draft;

    /* These are found anew by each call of group_settle(). */
    struct session *holding;
    struct process *processes; /* oldest first */
    size_t count;
    bool ran; /* some of them have run already */
};

/* Moves the group into its session, or out of picket. Returns -ESRCH if it is empty, or WAITING. */
int group_settle(struct group *group, struct error *error);
/* After an error: kills those that are halted, and returns whether there were any. */
bool group_refuse(struct group *group);
void group_free(struct group *group);
