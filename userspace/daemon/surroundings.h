/* The facts of a session that no launcher describes: they are read from its first process. */
#pragma once

#include "daemon/process.h"

/* The folder that holds the host's files. */
const char *host_root_of(const struct collector *collector);

/*
 * Adds the command, folders, variables and identity of a process, and gives a descriptor of its
 * root. `own` is the policy that the session chose.
 */
int surroundings_put(struct collector *collector, struct process *process, const struct policy *own,
                     struct buf *facts, struct error *error);
