/* The child that reads the journal for one query, so that the collector never does. */
#pragma once

#include <sys/types.h>

#include "journal/query.h"

#define QUERY_WORKER_COMMAND "__query"

/* Starts one that writes its answer to `fd`, and returns its pid. */
pid_t query_worker_spawn(const char *state, const struct journal_query *query, uid_t uid, int fd);
int query_worker_main(const char *state);
