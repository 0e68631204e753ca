/* The steps of symbolic links (bpf/lib/step.h): what a scan adds to them, and what it removes. */
#pragma once

#include "policy/scan/scan.h"
#include "sensor/sensor.h"

/* `root` is the scan's. Gives -ENOSPC if the policy has no room for labels. */
int steps_add(struct sensor *sensor, uint32_t slot, int root, const struct scan_step *step);
/* After a whole scan: removes the steps that it did not meet, if the policy has gathered many. */
void steps_prune(struct sensor *sensor, uint32_t slot);
/* compat: has the kernel report the sessions that read a link's target before it was guarded. */
void steps_report_readers(struct sensor *sensor, uint32_t slot, int fd);
