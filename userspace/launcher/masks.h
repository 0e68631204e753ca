/* On compat, a guarded socket is hidden from a session by mounting /dev/null over it. */
#pragma once

#include "base/error.h"
#include "ipc/message.h"

/* Call it in the process that will run the command, while that is still root. */
int masks_apply(const struct message *started, struct error *error);
/* Starts a child that puts a mask back in that mount namespace, or takes it away. */
pid_t mask_change_start(int namespace, const char *path, bool covered);
/* Returns -EINPROGRESS until that child has ended, and then 1 if it changed anything. */
int mask_change_result(pid_t child);
