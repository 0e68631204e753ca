/* The formats that a sink or a query can write. A new one is a row in encoder.c. */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct encoder {
    const char *name;
    /* Appends one event, with no newline. `out` is empty or ends in a newline. */
    void (*encode)(struct buf *out, const struct event *event);
};

/* A null name is the default, OCSF. */
int encoder_find(const char *name, const struct encoder **out, struct error *error);
