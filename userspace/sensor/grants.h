/* The kernel's table of grants. `session` is the id of an outermost session. */
#pragma once

#include "abi/grant.h"
#include "sensor/sensor.h"

/* Sets the entry for a pk_grant_key(), or with a null `grant` removes it. */
int sensor_grant_set(struct sensor *sensor, uint64_t session, uint64_t key,
                     const struct pk_grant *grant);
/* Has the session in `slot` look for the grants of `session`, or with 0 for none. */
void sensor_session_use_grants(struct sensor *sensor, uint32_t slot, uint64_t session);
