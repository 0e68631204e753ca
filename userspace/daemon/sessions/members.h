/* Listing, killing and freezing the members of sessions. */
#pragma once

#include "abi/session.h"
#include "base/error.h"
#include "base/table.h"
#include "sensor/sensor.h"

typedef bool member_test(const struct pk_member *member, const void *context);

/* Returns the number of live tasks that pass the test, or an error. The caller frees `*out`. */
int members_list(member_test *test, const void *context, struct pk_member **out,
                 struct error *error);
/* A member_test whose context is a table with session ids as its keys. */
bool member_is_in(const struct pk_member *member, const void *ids);
/* Sends one round of SIGKILL. A process that is forking meanwhile needs another round. */
int members_kill(member_test *test, const void *context, struct error *error);

/*
 * Freezing members with the cgroup freezer. A session is not a cgroup, and its members may be
 * spread over several. Each is frozen in a child of the cgroup that it is in, so that its limits
 * and its service manager go on applying. `ids` has session ids as its keys.
 */

/* After an error, `*some` says whether any member stays frozen. */
int members_freeze(const struct table *ids, bool *some, struct error *error);
/* Moves the members back, and removes those cgroups. */
int members_thaw(const struct table *ids, struct error *error);
