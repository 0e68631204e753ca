/* Loading an engine's programs into the kernel, or finding them there. */
#pragma once

#include "sensor/sensor.h"

/* Also opens the sensor's maps. `folder` is null to pin nothing. */
int programs_open(struct sensor *sensor, const char *folder, struct error *error);
void programs_close(struct sensor *sensor);
/* Attaches or detaches the program that records attempts, which slows every system call. */
int programs_record_attempts(struct sensor *sensor, bool wanted, struct error *error);
/* How often the kernel has skipped a program because its CPU was running it for another task. */
uint64_t programs_count_skips(struct sensor *sensor);
