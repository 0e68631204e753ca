/* Choosing an engine, and opening and closing the sensor. */
#pragma once

#include "sensor/sensor.h"

/*
 * Loads an engine or adopts the pinned one, and proves a denial on a decoy. The error names the
 * fix. Call it before starting threads, since it forks. It waits for one worker.
 */
int sensor_open(const struct sensor_options *options, struct sensor **out, struct error *error);
/* Leaves the kernel enforcing. */
void sensor_close(struct sensor *sensor);
/* Removes what a state folder has in the kernel, of any version. Returns 1 if it had any. */
int sensor_unload(const char *state, struct error *error);
