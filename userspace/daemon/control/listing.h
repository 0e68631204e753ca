/* What `picket status` and `picket sessions` print. */
#pragma once

#include "daemon/sessions/request.h"

int request_status(struct request *request);
int request_sessions(struct request *request);
