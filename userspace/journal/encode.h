/* Gathers events into a block. A zeroed builder is valid. */
#pragma once

#include <zstd.h>

#include "base/table.h"
#include "event/members.h"
#include "journal/format.h"

struct part_builder {
    struct part_entry entry;
    struct event_session *session;
    uint64_t weight; /* its events, where a loss counts as the events that it announces */
    size_t routine;  /* its events of RANK_ROUTINE */
    struct buf raw;
    struct table processes;
    size_t process_count;
    uint64_t sequence, time; /* of the previous event */
    struct {
        uint64_t value; /* a number, a process's index, or the offset of the bytes in `raw` */
        size_t size;
    } last[ARRAY_SIZE(event_members)]; /* the previous event's members, by id */
};

struct block_builder {
    struct part_builder **parts;
    size_t part_count;
    struct table by_session;
    size_t events, items, raw_size;
    uint64_t earliest, latest;
    ZSTD_CCtx *compressor;
};

/* Returns false if the block must be written first. An empty block always has room. */
bool block_builder_has_room(const struct block_builder *builder, const struct event *event);
void block_builder_add(struct block_builder *builder, const struct event *event);
/* Appends the encoded block for `position`, or returns -EMSGSIZE. */
int block_builder_finish(struct block_builder *builder, const struct journal_position *position,
                         struct buf *out);
void block_builder_clear(struct block_builder *builder);
void block_builder_free(struct block_builder *builder);
