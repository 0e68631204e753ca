/* Gathers events into a block. Zero is a valid empty builder. */
#pragma once

#include <zstd.h>

#include "base/table.h"
#include "journal/format.h"
#include "journal/members.h"

struct part_builder {
    struct part_entry entry;
    struct event_session *session;
    uint64_t weight; /* its events, where a loss counts as the events that it announces */
    size_t routine;  /* its events of that rank */
    struct buf raw;
    struct table processes;
    size_t process_count;
    uint64_t sequence, time; /* of the event before */
    struct {
        uint64_t value; /* a number, or where in `raw` the bytes are */
        size_t size;
    } last[ARRAY_SIZE(event_members)];
};

struct block_builder {
    struct part_builder **parts;
    size_t part_count;
    struct part_builder *last_part; /* of the last event */
    struct table by_session;
    size_t events, items, raw_size;
    uint64_t earliest, latest;
    ZSTD_CCtx *compressor;
};

/* False if the block must be written first. An empty one always has room. */
bool block_builder_has_room(const struct block_builder *builder, const struct event *event);
void block_builder_add(struct block_builder *builder, const struct event *event);
/* For one with the session, process and parent of the last. False if it was not added. */
bool block_builder_add_alike(struct block_builder *builder, const struct event *event);
/* Appends the block that would stand at `position`, or gives -EMSGSIZE. */
int block_builder_finish(struct block_builder *builder, const struct journal_position *position,
                         struct buf *out);
void block_builder_clear(struct block_builder *builder);
void block_builder_free(struct block_builder *builder);
