/* The result of verifying a record, and the checks on each event, which also work on a log. */
#pragma once

#include "base/table.h"
#include "journal/checkpoint.h"

enum {
    PROBLEMS_KEPT = 20,
};

/* A zeroed one is valid. */
struct verification {
    /* A key and checkpoints that were kept elsewhere, to check against. */
    bool key_given;
    const struct checkpoint *trusted_checkpoints;
    size_t trusted_count;

    bool from_start; /* a session that lacks its first events is a fault */

    bool key_known;
    uint8_t key[PUBLIC_KEY_SIZE];
    uint64_t session; /* of a bundle */
    uint64_t blocks, events, checkpoints;
    uint64_t unsigned_events; /* after the last checkpoint */
    uint64_t expired_events;  /* removed by retention */
    uint64_t thinned_events;  /* this many, from the start, lie in thinned segments */
    uint64_t lost;            /* as loss events announce */
    uint64_t trusted_matched;
    uint64_t problem_count;
    char *problems[PROBLEMS_KEPT];
    char **notes;
    size_t note_count;

    struct table numbers; /* the last sequence number of each session */
};

void verification_free(struct verification *verification);
__attribute__((format(printf, 2, 3))) void verification_fail(struct verification *verification,
                                                             const char *format, ...);
__attribute__((format(printf, 2, 3))) void verification_note(struct verification *verification,
                                                             const char *format, ...);

/* Returns the event's sequence number or, for a loss, that of the first event that it replaces. */
uint64_t event_first_number(const struct event *event);
/*
 * Counts an event and checks its sequence number. For a checkpoint it also checks the signature
 * and, if that is valid, fills `checkpoint` and returns 1. -EBADMSG names the fault but not its
 * place.
 */
int verify_event(struct verification *verification, const struct event *event,
                 struct checkpoint *checkpoint, struct error *error);
/* The same for a checkpoint's signature alone. */
int verify_signature(struct verification *verification, const struct event *event,
                     struct checkpoint *checkpoint, struct error *error);
