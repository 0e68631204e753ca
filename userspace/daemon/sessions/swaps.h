/* Replacing a layer in running sessions. All that can fail is done before any session changes. */
#pragma once

#include "daemon/sessions/session.h"

/* Zero is a valid empty one. */
struct swaps {
    struct table by_session;
    unsigned round;
    size_t sessions_at_first;
    size_t prepared; /* how many are ready, of those that this round asked for */
};

/* Call it in each run of the operation. Only the swaps that are then asked for are committed. */
void swaps_begin(struct swaps *swaps);
/* Prepares a layer with the policy, mode and origin of `wanted`, and returns WAITING meanwhile. */
int swaps_prepare(struct swaps *swaps, struct session *session, unsigned index,
                  const struct layer *wanted, struct waiter *waiter, struct error *error);
/* Puts the prepared layers in force. `cause` ends the sentence that announces each. */
void swaps_commit(struct swaps *swaps, const char *cause);
void swaps_free(struct swaps *swaps);
/*
 * Each session that starts during a change of the administrator's policy must be prepared too, so
 * a stream of launches could put the change off for ever. After a few, this tells them to wait.
 */
bool swaps_are_overtaken(void);

/* Once `layer` is in force: copies the labels that `old_slot` gained since it was prepared. */
void swap_copy_labels(struct session *session, const struct layer *layer, uint32_t old_slot);
