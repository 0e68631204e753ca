/* The events of some parts of one block. Zero is a valid empty one. */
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

/* Adds the events of a part, or none and gives -EBADMSG. It does not check the payload's hash. */
int decode_part(struct decoded *out, const struct part_entry *entry, struct text stored);
/* The same for a payload that is not compressed, which must outlive the events. */
int decode_raw_part(struct decoded *out, const struct part_entry *entry, struct text raw);
/* Interleaves the parts by time. Each session keeps its order. */
void decoded_merge(struct decoded *decoded);
void decoded_clear(struct decoded *decoded);
void decoded_free(struct decoded *decoded);
