/* The events that have been read, as runs of numbers for each session. Zero is a valid empty one.
 */
#pragma once

#include "base/table.h"

struct seen {
    struct table by_session;
};

/* Gives false if it was there already. */
bool seen_add(struct seen *seen, uint64_t session, uint64_t sequence);
void seen_free(struct seen *seen);
