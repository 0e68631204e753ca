/* Loading an engine's programs into the kernel, or finding them there. */
#pragma once

#include "sensor/sensor.h"

/* It is loaded only on demand, by programs_load_one(). */
#define ATTEMPT_PROGRAM "on_attempt"

/* Also opens the sensor's maps. `folder` is null to pin nothing. */
int programs_open(struct sensor *sensor, const char *folder, struct error *error);
void programs_close(struct sensor *sensor);
/* Loads one more program, on the pinned maps, and returns its descriptor. */
int programs_load_one(struct sensor *sensor, const char *name, struct error *error);
/* How often the kernel has skipped a program because its CPU was running it for another task. */
uint64_t programs_count_skips(struct sensor *sensor);
