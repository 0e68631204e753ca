/*
 * Space that is preallocated beyond the end of the last segment. When the disk fills, essential
 * events are still written there.
 */
#pragma once

#include "journal/store.h"

/* Allocates a full reserve after a block of `size` bytes, or else sets `store->no_room`. */
void reserve_extend(struct store *store, uint64_t size);
/*
 * Call at each tick, to notice that the disk has filled or has room again while nothing is written.
 */
void reserve_check(struct store *store);
/* Whether the reserve is in use, and a block of `size` bytes would not fit in it. */
bool reserve_is_spent(const struct store *store, uint64_t size);
/* Takes over the reserve that the previous writer left. */
void reserve_resume(struct store *store);
/* Frees the reserve. Call it before starting the next segment. */
void reserve_release(struct store *store);
