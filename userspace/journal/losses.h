/*
 * Counts, by session, the events that could not be written, until a loss event can announce them.
 * The counts are kept in a preallocated file, so that they survive the writer.
 */
#pragma once

#include "journal/encode.h"
#include "journal/store.h"

struct journal_losses {
    struct table by_session;
    int fd;
};

void journal_losses_open(struct journal_losses *losses, struct store *store,
                         const struct event_session *host);
/* Keeps the counts in a new file, after the old one was removed. */
void journal_losses_restore(struct journal_losses *losses, const struct store *store);
void journal_losses_close(struct journal_losses *losses);
/* Counts the events of a block that failed with `cause`. */
void journal_losses_count(struct journal_losses *losses, const struct block_builder *block,
                          int cause);
/* Adds loss events to an empty block, as many as fit. */
void journal_losses_announce(const struct journal_losses *losses, struct block_builder *block);
/*
 * For readers. Fails if the journal in `folder` has lost the whole beginning of an outermost
 * session, since "last" would then name an older one. If `uid` is given, only that user's sessions
 * count.
 */
int journal_losses_check_latest(int folder, const uint32_t *uid, struct error *error);
/* Forgets the losses that `block` announces. Call it once the block is written. */
void journal_losses_forget(struct journal_losses *losses, const struct block_builder *block);
