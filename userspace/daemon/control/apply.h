/* The requests of `picket policy apply`. */
#pragma once

#include "daemon/sessions/request.h"

int request_apply(struct request *request);
int request_revert(struct request *request);
