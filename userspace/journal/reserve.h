/*
 * Room beyond the end of the last segment, taken from the filesystem beforehand. When the disk
 * fills, essential events are still written there.
 */
#pragma once

#include "journal/store.h"

/* Makes the reserve whole behind a block of `size` bytes, or else sets `store->no_room`. */
void reserve_extend(struct store *store, uint64_t size);
/* Call it at each tick. It notices a full disk with nothing to write, and one with room again. */
void reserve_check(struct store *store);
/* Whether the reserve is in use, and a block of `size` bytes would not fit in it. */
bool reserve_is_spent(const struct store *store, uint64_t size);
/* Takes up what the last writer left of it. */
void reserve_resume(struct store *store);
/* Gives it back, before the next segment takes over. */
void reserve_release(struct store *store);
