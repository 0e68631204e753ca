/*
 * The events that could not be written, counted for each session until a loss event can be. The
 * counts are kept in a file whose room was taken beforehand, so that they outlive the writer.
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
 * For readers. Fails if an outermost session has begun of which the journal in `folder` has
 * nothing, since "last" would then name an older one. With `uid`, only that user's sessions count.
 */
int journal_losses_check_latest(int folder, const uint32_t *uid, struct error *error);
/* That block has been written. */
void journal_losses_forget(struct journal_losses *losses, const struct block_builder *block);
