/* A blocking call with a deadline. New code uses ingest/fetch.h or a worker. */
#pragma once

#include <stdbool.h>

struct lookups {
    char unused;
};

bool lookup_run(struct lookups *lookups, void (*work)(void *), void (*drop)(void *), void *job);
