/* Decodes the parts of one block into events. A zeroed struct decoded is valid. */
#pragma once

#include <zstd.h>

#include "journal/format.h"

struct decoded_event {
    uint64_t order; /* the latest time so far in its session */
    struct event event;
};

struct decoded {
    struct decoded_event *events;
    size_t count, capacity;
    void **owned;
    size_t owned_count;
    size_t items, parts;
    ZSTD_DCtx *decompressor;
};

/* Adds all events of a part, or adds none and returns -EBADMSG. It does not check the hash. */
int decode_part(struct decoded *out, const struct part_entry *entry, struct text stored);
/* The same for a payload that is not compressed, which must outlive the events. */
int decode_raw_part(struct decoded *out, const struct part_entry *entry, struct text raw);
/* Interleaves the parts by time. Each session keeps its order. */
void decoded_merge(struct decoded *decoded);
void decoded_clear(struct decoded *decoded);
void decoded_free(struct decoded *decoded);
