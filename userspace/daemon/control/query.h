/*
 * A user's request to read the record of their own sessions. If TAG_TEXT holds a struct
 * journal_query, the reply carries a pipe on which a reader answers. If TAG_SOURCE_NAME names a
 * policy, the reply holds that policy.
 */
#pragma once

#include "daemon/sessions/request.h"

int request_query(struct request *request);
