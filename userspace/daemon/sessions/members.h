/* Listing and killing the members of sessions. */
#pragma once

#include "abi/session.h"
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
