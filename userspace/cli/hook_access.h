/* Whether a tool process would be denied the files that a built-in tool is about to use. */
#pragma once

#include "ingest/hook.h"
#include "ipc/link.h"

/* Returns the first denied path, or null. If `state` is null, only the kernel is asked. */
char *hook_find_denied(const struct hook *hook, const char *state);

/*
 * Sends the collector a request, with `fd` unless that is negative, and waits only briefly, since
 * the agent is waiting too. The reply borrows from `link`.
 */
int hook_ask(struct link *link, const char *state, const struct buf *request, int fd,
             struct message *reply);
