/* The kernel's slots for compiled policies. */
#pragma once

#include "policy/compile/compiled.h"
#include "policy/policy.h"
#include "sensor/sensor.h"

/* Returns a slot, or a negative errno. `compiled` must outlive the slot. */
int sensor_policy_add(struct sensor *sensor, const struct compiled_policy *compiled,
                      struct error *error);
/*
 * Takes over `slot` after a restart. Returns -ESTALE if the slot holds another policy, which then
 * stays in force.
 */
int sensor_policy_adopt(struct sensor *sensor, uint32_t slot,
                        const struct compiled_policy *compiled);
/* Whether a new session should get a slot of its own, and not share this one. */
bool sensor_policy_is_crowded(struct sensor *sensor, uint32_t slot);
/* Guards an open file as one of picket's own, for the policy's sessions. */
int sensor_policy_guard_log(struct sensor *sensor, uint32_t slot, int fd, struct error *error);
void sensor_policy_remove(struct sensor *sensor, uint32_t slot);
/* Removes every slot that was neither added nor adopted, and that no session uses. */
void sensor_policy_sweep(struct sensor *sensor);

/* The rest is for the sensor's other parts. */

/* Loads the table of DNS zones, and frees the slots that an earlier collector left half removed. */
int policy_slots_open(struct sensor *sensor, struct error *error);
void policy_slots_close(struct sensor *sensor);
/* Frees removed slots once that is safe. Returns whether some are still to be freed. */
bool policy_slots_collect(struct sensor *sensor);
