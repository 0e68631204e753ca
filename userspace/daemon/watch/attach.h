/* `picket attach --pid`: a running process and its descendants become a session. */
#pragma once

#include "daemon/sessions/request.h"
#include "daemon/watch/process.h"

/* It may take `spec` over, and may return WAITING. `sandbox` is for admit_sandbox(), or null. */
int attach_tree(struct request *request, const struct process *first, struct session_spec *spec,
                const char *sandbox, struct session **out);
int request_attach_tree(struct request *request);
