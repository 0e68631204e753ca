/*
 * The ages of segments. A segment's age is that of its file's modification time. That time is moved
 * with each step of the wall clock, so that only real elapsed time can expire a segment.
 */
#pragma once

#include "journal/store.h"

/* Corrects for clock steps since the last writer. Call it once the segments are listed. */
void age_open(struct store *store, struct text boot_id);
/* Returns the wall-clock time, after correcting for any step since the last call. */
uint64_t age_now(struct store *store);
