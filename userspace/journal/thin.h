/*
 * Keeps the journal within its size. An old segment is thinned in steps, and each step has its own
 * share of the space. A flood of events therefore cannot push out any of a higher rank, and within
 * a rank the busiest session loses its events first.
 */
#pragma once

#include "journal/store.h"

/* Thins segments until the journal fits. Returns true if the oldest must be removed first. */
bool thin_to_fit(struct store *store, struct evp_pkey_st *key);
