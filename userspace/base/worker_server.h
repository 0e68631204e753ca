/* The caller's handle on the process that workers are forked from. */
#pragma once

#include <stddef.h>

/* Hands a job's descriptors to the server, and starts one if none runs. It never blocks. */
int worker_server_submit(const int *fds, size_t count);
/* Kills the server, and with it every worker. */
void worker_server_stop(void);
