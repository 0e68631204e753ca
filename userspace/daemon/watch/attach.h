/* `picket attach --pid`: a running process and its descendants become a session. */
#pragma once

#include "daemon/sessions/request.h"
#include "daemon/watch/process.h"

int request_attach_tree(struct request *request);

/*
 * The request of `picket oci-hook`. The container's first process is still being set up, so it
 * gets a holding session, which takes it when it runs its workload.
 */

int request_container(struct request *request);
/* Closes the holding sessions of containers that ended before they ran anything. */
void containers_check(void);
