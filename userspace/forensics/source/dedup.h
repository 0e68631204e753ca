/* The events that have been read, as ranges of numbers for each session. Zero is an empty set. */
#pragma once

#include "base/table.h"

struct dedup {
    struct table by_session;
};

/* Returns false if it was there already. */
bool dedup_add(struct dedup *dedup, uint64_t session, uint64_t sequence);
void dedup_free(struct dedup *dedup);

uint64_t dedup_highest(const struct dedup *dedup, uint64_t session);
