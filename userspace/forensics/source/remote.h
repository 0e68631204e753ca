/* The events of the caller's own sessions, as the daemon reads them from a journal. */
#pragma once

#include "journal/query.h"
#include "journal/reader.h"

struct remote;

/* Sends a query to the daemon of a state folder, and gives the descriptor that has the answer. */
typedef int remote_connector(const char *state, const struct journal_query *query,
                             struct error *error);
/* The control protocol is not of this layer, so the program supplies it. */
void remote_set_connector(remote_connector *connect);

/*
 * `flags` are enum query_flag. It sets the filter's session to the one that the daemon found, and
 * gives -ENOENT if the caller has none such.
 */
int remote_open(const char *state, struct journal_filter *filter, unsigned flags,
                struct remote **out, struct error *error);
void remote_close(struct remote *remote);
DEFINE_CLEANUP(struct remote *, remote_close)

/* As journal_read(). When following, the call after a 0 waits for more. */
int remote_read(struct remote *remote, const struct event **event, struct error *error);
/* Not when following. */
int remote_rewind(struct remote *remote, struct error *error);
