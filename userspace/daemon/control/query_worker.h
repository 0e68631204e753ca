/* The child that reads the journal for one query, so that the collector never does. */
#pragma once

#include <sys/types.h>

#include "daemon/sessions/request.h"
#include "journal/query.h"

#define QUERY_WORKER_COMMAND "__query"

int query_worker_main(const char *state);

/*
 * A user's request to read the record of their own sessions. If TAG_TEXT holds a struct
 * journal_query, the reply carries a pipe on which a reader answers. If TAG_SOURCE_NAME names a
 * policy, the reply holds that policy.
 */

int request_query(struct request *request);
