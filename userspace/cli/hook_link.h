/* A hook's request to the collector, for which the agent must not wait long. */
#pragma once

#include "ipc/link.h"

/* `fd` goes with the request, unless it is negative. The reply borrows from `link`. */
int hook_ask(struct link *link, const char *state, const struct buf *request, int fd,
             struct message *reply);
