/*
 * Notices when something that a policy names appears on disk, so that the policy is scanned again.
 * On lsm the hooks ask for the scan. Only compat uses inotify, since a watch slows every read and
 * write on its filesystem.
 */
#pragma once

#include "logic/set.h"
#include "sensor/sensor.h"

int changes_open(struct sensor *sensor, struct error *error);
void changes_close(struct sensor *sensor);

/*
 * compat: watches the folder `fd` for the entries that `nodes` lead to, or else for the one called
 * `name`. Returns 1 if the policy was not yet watching for all of those, 0, or a negative errno.
 */
int changes_watch(struct sensor *sensor, uint32_t slot, int fd, const struct pk_set *nodes,
                  const char *name);
void changes_forget(struct sensor *sensor, uint32_t slot);

/* Reads what the kernel has reported, and marks the policies that it concerns as stale. */
void changes_read(struct sensor *sensor);
void changes_set_stale(struct sensor *sensor, uint32_t slot, bool stale);
/* On lsm a policy is also stale for as long as scans_asked and scans_done differ. */
bool changes_is_stale(const struct sensor *sensor, uint32_t slot);
