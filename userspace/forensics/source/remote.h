/* The events of the caller's own sessions, as the daemon reads them from a journal. */
#pragma once

#include "journal/query.h"
#include "journal/reader.h"
#include "policy/policy.h"

struct remote;

/* Returns the policy of that name if the daemon applies it to the caller, or else null. */
struct policy *remote_policy(const char *state, const char *name);

/*
 * `flags` are enum query_flag. It sets the filter's session to the one that the daemon found, and
 * returns -ENOENT if the caller has none such.
 */
int remote_open(const char *state, struct journal_filter *filter, unsigned flags,
                struct remote **out, struct error *error);
void remote_close(struct remote *remote);
DEFINE_CLEANUP(struct remote *, remote_close)

/* As journal_read(). When following, the call after a 0 waits for more. */
int remote_read(struct remote *remote, const struct event **event, struct error *error);
/* Not when following. */
int remote_rewind(struct remote *remote, struct error *error);
