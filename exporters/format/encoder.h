/* The formats that a sink or a query can write. A new one is a row in encoder.c. */
#pragma once

#include "base/error.h"
#include "event/event.h"

/*
 * The last acting process as it was written, since events come in runs from one process. It knows
 * processes by their addresses, so set `process` to null before their memory is reused.
 */
struct actor_cache {
    const struct event_process *process, *parent;
    struct buf text;
};

struct encoder {
    const char *name;
    /* Appends one event, with no newline. `out` is empty or ends in a newline. */
    void (*encode)(struct buf *out, const struct event *event);
    /* Appends the same bytes, but is faster for a run of events. It may be null. */
    void (*encode_cached)(struct buf *out, const struct event *event, struct actor_cache *cache);
};

/* A null name is the default, OCSF. */
int encoder_find(const char *name, const struct encoder **out, struct error *error);
