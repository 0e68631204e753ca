/*
 * Freezing members with the cgroup freezer. A session is not a cgroup, and its members may be
 * spread over several. Each is frozen in a child of the cgroup that it is in, so that its limits
 * and its service manager go on applying. `ids` has session ids as its keys.
 */
#pragma once

#include "base/error.h"
#include "base/table.h"

/* After an error, `*some` says whether any member stays frozen. */
int members_freeze(const struct table *ids, bool *some, struct error *error);
/* Moves the members back, and removes those cgroups. */
int members_thaw(const struct table *ids, struct error *error);
