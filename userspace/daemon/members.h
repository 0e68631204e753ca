/* Freezing, thawing and killing the members of sessions. `ids` is a set of session ids. */
#pragma once

#include "base/table.h"
#include "sensor/sensor.h"

typedef bool member_test(const struct pk_member *member, const void *context);

/* Gives the number of live tasks that pass the test, or an error. The caller frees `*out`. */
int members_list(struct sensor *sensor, member_test *test, const void *context,
                 struct pk_member **out, struct error *error);
/* A member_test whose context is `ids`. */
bool member_is_in(const struct pk_member *member, const void *ids);
/* One round of SIGKILL. A process that is forking meanwhile needs another. */
int members_kill(struct sensor *sensor, member_test *test, const void *context,
                 struct error *error);

/* Moves each into a frozen child of its cgroup. After an error, `*some` says if any stay there. */
int members_freeze(struct sensor *sensor, const struct table *ids, bool *some, struct error *error);
/* Moves them back, and removes those cgroups. */
int members_thaw(const struct table *ids, struct error *error);
