/*
 * Keeping the journal within its size. An old segment is not removed but thinned, step by step, and
 * each step has a share of the room to itself. So no flood of events can push out any of a higher
 * rank, and within a rank the session that has most gives way first.
 */
#pragma once

#include "journal/store.h"

/* Thins segments until the journal fits. Gives true if the oldest must be removed first. */
bool thin_to_fit(struct store *store, struct evp_pkey_st *key);
