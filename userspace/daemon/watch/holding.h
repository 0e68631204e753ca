/*
 * A watch's holding session. The kernel puts a task that enters a watched cgroup there, until the
 * collector has made a session for that cgroup. abi/watch.h has the terms.
 */
#pragma once

#include "daemon/sessions/request.h"

/*
 * Makes one with the request's policy, which takes no tasks yet. It may take `spec` over, and may
 * return WAITING. `kind` is an enum pk_holding.
 */
int holding_new(struct request *request, struct session_spec *spec, unsigned kind,
                struct session **out);
/* It takes no more tasks. The sessions that came of it go on. */
void holding_close(struct session *holding);
