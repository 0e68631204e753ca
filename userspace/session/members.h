/* Freezing, thawing and killing the members of sessions. `ids` is a set of session ids. */
#pragma once

#include "base/table.h"
#include "sensor/sensor.h"

typedef bool member_test(const struct pk_member *member, const void *context);

/* The live tasks that pass the test. The caller frees `*out`. */
size_t members_list(struct sensor *sensor, member_test *test, const void *context,
                    struct pk_member **out);
/* A member_test whose context is `ids`. */
bool member_is_in(const struct pk_member *member, const void *ids);
/* One round of SIGKILL. A process that is forking meanwhile needs another. */
void members_kill(struct sensor *sensor, member_test *test, const void *context);

/* Moves each into a frozen child of its cgroup. After an error, those that it could move stay. */
int members_freeze(struct sensor *sensor, const struct table *ids, struct error *error);
/* Moves them back, and removes those cgroups. */
int members_thaw(const struct table *ids, struct error *error);
