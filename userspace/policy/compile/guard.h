#pragma once

#include "policy/policy.h"

/* The guard for a rule's files, in a session that runs the agent named `agent`, which may be null.
 */
struct pk_guard guard_of(const struct rule *rule, const char *agent);
