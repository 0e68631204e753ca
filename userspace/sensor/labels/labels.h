/* The kernel's map of labels, which also holds the steps of symbolic links (bpf/lib/step.h). */
#pragma once

#include "policy/scan/scan.h"
#include "sensor/sensor.h"

/*
 * Adds `keys` to the label that the file `fd` has for the policy in `slot`. `found_at` is a time of
 * CLOCK_MONOTONIC. Returns -ENOSPC if the policy has no room, and -E2BIG for too many keys.
 */
int labels_add(struct sensor *sensor, uint32_t slot, int fd, const struct pk_set *keys,
               uint64_t found_at);
/* compat: tells the hook that evaluates spelled socket names that these guards cover a socket. */
void labels_note_socket(struct sensor *sensor, uint32_t slot, const struct pk_set *guards);
/* Links resolve below the folder `root`. Returns -ENOSPC if the policy has no room. */
int labels_add_step(struct sensor *sensor, uint32_t slot, int root, const struct scan_step *step);
/* Removes the steps that nothing has stored or followed since `time`. */
void labels_prune_steps(struct sensor *sensor, uint32_t slot, uint64_t time);
/* Adds to `slot` the labels of `old_slot` that no scan has found since `time`. */
int labels_copy(struct sensor *sensor, uint32_t slot, uint32_t old_slot, uint64_t time);

/*
 * Tells the programs where btrfs keeps an inode's time of birth. btrfs is often a module that is
 * loaded after picket, so call this before each scan.
 */
void labels_probe_btrfs(struct sensor *sensor);
