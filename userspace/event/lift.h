/* How a denial can be lifted, in words for the person who sees it. */
#pragma once

#include "event/event.h"

/* "g-", the 12 digits of an outermost session, a dash, and a number. */
#define GRANT_ID_SIZE 32

/* Returns `out`. */
char *grant_id_format(uint64_t session, unsigned number, char out[GRANT_ID_SIZE]);
bool grant_id_parse(const char *text, uint64_t *session, unsigned *number);

/* Returns " --state DIR" for a command to paste, or "" for the default. The caller frees it. */
char *state_option_for(const char *state, const char *default_state);

/* Whether a grant could lift the event's denial, even if only root may make that grant. */
bool event_is_liftable(const struct event *event);
/* Appends the command that lifts it. `state_option` is " --state DIR", empty or null. */
void describe_lift_command(struct buf *out, const struct event *event, const char *state_option);
/*
 * For a denial, appends "; to allow it: " and that command, or says that it cannot be lifted. For
 * any other event it appends nothing.
 */
void describe_lift(struct buf *out, const struct event *event, const char *state_option);
