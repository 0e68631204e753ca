/* The requests of `picket hook`, and a launcher's request for its agent's hooks. */
#pragma once

#include "daemon/sessions/request.h"

int request_hook(struct request *request);
