/* On compat, a guarded socket is hidden from a session by mounting /dev/null over it. */
#pragma once

#include "base/error.h"
#include "ipc/message.h"

/* Call it in the process that will run the command, while that is still root. */
int masks_apply(const struct message *started, struct error *error);
/* Puts a mask back in that mount namespace, or takes it away. Returns 1 if anything changed. */
int mask_set(int namespace, const char *path, bool covered);
