/* The event that `picket allow EVENT` names. */
#pragma once

#include "daemon/sessions/session.h"

/* It borrows its texts. */
struct denial {
    struct event event;  /* only the members that say what was denied can be relied on */
    struct text program; /* the path of the event's process */
    char action[256];    /* the start of the event's description, in quotes */
};

struct denial denial_of(const struct event *event);
/* Unless it is the session's last denial, a worker reads the journal, so it may return WAITING. */
int denial_find(const struct session *session, uint64_t sequence, struct waiter *waiter,
                struct denial *out, struct error *error);
