/* What a user who cannot read the journal asks of the daemon. */
#pragma once

#include "journal/query.h"
#include "policy/policy.h"

/* A remote_connector. */
int query_events(const char *state, const struct journal_query *query, struct error *error);
/* The policy of that name, if the daemon holds the caller to it; else null. */
struct policy *query_policy(const char *state, const char *name);
