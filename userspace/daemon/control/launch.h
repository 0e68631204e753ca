/* A launcher's requests. */
#pragma once

#include "daemon/sessions/request.h"

int request_start(struct request *request);
/* Binds a launcher to its session again, after the collector was replaced. */
int request_reattach(struct request *request);
