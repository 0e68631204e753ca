/*
 * The events that could not be written, counted for each session until a loss event can be. The
 * counts are kept in a file whose room was taken beforehand, so that they outlive the writer.
 */
#pragma once

#include "journal/encode.h"
#include "journal/store.h"

struct gaps {
    struct table by_session;
    int fd;
};

void gaps_open(struct gaps *gaps, struct store *store, const struct event_session *host);
/* Keeps the counts in a new file, after the old one was removed. */
void gaps_restore(struct gaps *gaps, const struct store *store);
void gaps_close(struct gaps *gaps);
/* Counts the events of a block that failed with `cause`. */
void gaps_count(struct gaps *gaps, const struct block_builder *block, int cause);
/* Adds loss events to an empty block, as many as fit. */
void gaps_announce(const struct gaps *gaps, struct block_builder *block);
/*
 * For readers. Fails if an outermost session has begun of which the journal in `folder` has
 * nothing, since "last" would then name an older one. With `uid`, only that user's sessions count.
 */
int gaps_check_latest(int folder, const uint32_t *uid, struct error *error);
/* That block has been written. */
void gaps_forget(struct gaps *gaps, const struct block_builder *block);
