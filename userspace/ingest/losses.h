/* Loss events. Each event of a session is either delivered or counted in one of them. */
#pragma once

#include "abi/session.h"
#include "detect/findings.h"

/* The causes beyond those in enum pk_loss. */
#define INGEST_LOSS_COLLECTOR PK_LOSS_COUNT     /* a collector died with it, or it was malformed */
#define INGEST_LOSS_JOURNAL (PK_LOSS_COUNT + 1) /* it was delivered and could not be stored */
#define INGEST_LOSS_COUNT (PK_LOSS_COUNT + 2)

const char *ingest_loss_name(unsigned cause);

/* Borrows its arguments. Free the result with free(). */
struct losses *losses_new(struct pk_session *live, const struct detect_source *source);

/* Counts a record that cannot be used and has no valid number. */
void losses_add_unreadable(struct losses *losses);
/* Emits an event for each cause whose count has grown. */
void losses_announce(struct losses *losses);
/* Emits events that take over the numbers from `first` to `last`, whose records will never come. */
void losses_fill_hole(struct losses *losses, uint64_t first, uint64_t last);
/* Takes each loss event that is delivered or replayed. Returns its cause, or -1 if unknown. */
int losses_note(struct losses *losses, const struct event *event);
/* Records in the kernel that the losses noted so far are in the journal. */
void losses_stored(struct losses *losses);
