/* The sessions of a journal that no longer run, as rows of `picket sessions --all`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

struct past_options {
    const char *state;
    bool json;
    const char *running; /* the collector's own list, whose sessions are left out; or null */
    uint64_t listed_at;  /* when it gave that list, in nanoseconds since 1970 */
};

/* Appends lines, or JSON objects, the oldest first. Gives 1 if damage was skipped. */
int past_sessions_put(struct buf *out, const struct past_options *options, struct error *error);
