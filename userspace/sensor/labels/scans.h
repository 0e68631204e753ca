/*
 * Scans find what a policy names on disk, and label it. Each runs in a worker with the user's
 * rights, so the caller must serve both workers_fd() and sensor_fd().
 */
#pragma once

#include "sensor/labels/finds.h"

struct sensor_scan;

/*
 * Called once, from workers_serve() or sensor_maintain(), and never from within a start call.
 * `result` is negative if the scan failed, its worker crashed or hung, or its slot was removed.
 * The report is borrowed, and the scan is freed afterwards. It may start and cancel other scans.
 */
typedef void sensor_scan_done(void *context, int result, const struct guard_report *report,
                              const struct error *error);

/*
 * Labels what the policy in `slot` names, and scans again whenever that changes. Call it once for
 * each session. It copies all that it needs of `request`.
 */
struct sensor_scan *sensor_scan_start(struct sensor *sensor, uint32_t slot,
                                      const struct guard_request *request, sensor_scan_done *done,
                                      void *context);
/*
 * Copies the labels of files that were moved or linked from `old_slot` to its replacement in
 * `slot`. It first rescans `old_slot`, to tell those files from the ones that are still in place.
 */
struct sensor_scan *sensor_inherit_start(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                                         sensor_scan_done *done, void *context);
/* compat: starts a new responder if none is running, and marks every policy's files again. */
struct sensor_scan *sensor_recover_start(struct sensor *sensor, sensor_scan_done *done,
                                         void *context);
/* Ends and frees a scan whose `done` has not been called. sensor_close() ends all that are left. */
void sensor_scan_cancel(struct sensor_scan *scan);
/* Blocks until the scan has ended, and returns its result. Its `done` may be null. For start-up. */
int sensor_scan_wait(struct sensor_scan *scan, struct error *error);

/*
 * The copy that ends sensor_inherit_start(), with no rescan before it. Call it again once the
 * sessions use `slot`, for the files that were moved in between.
 */
int sensor_policy_copy_labels(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                              struct error *error);

/* The rest is for the sensor's other parts. */

void scans_open(struct sensor *sensor);
void scans_close(struct sensor *sensor);
/* Fails the scans that use the slot, and drops its root folders. */
void scans_forget(struct sensor *sensor, uint32_t slot);
/* Whether the slot has many root folders to rescan, or far more labels than its first scan gave. */
bool scans_have_grown(const struct sensor *sensor, uint32_t slot);
/* Starts the rescans that are due. Returns the nanoseconds until the next, or UINT64_MAX. */
uint64_t scans_serve(struct sensor *sensor);
/* Fails, once, if rescans have failed or have met gaps that were not reported before. */
int scans_take_trouble(struct sensor *sensor, struct error *error);
