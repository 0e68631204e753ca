/*
 * The ages of segments. A segment's time is its file's, which is moved along with each step of the
 * wall clock, so that only time that has really passed can expire it.
 */
#pragma once

#include "journal/store.h"

/* Allows for what the clock did since the last writer. Call it once the segments are listed. */
void age_open(struct store *store, struct text boot_id);
/* The wall clock, after allowing for any step since the last call. */
uint64_t age_now(struct store *store);
