/* The control socket: who may make which request, how often, and which handler takes it. */
#pragma once

#include "daemon/core/client.h"

/* Makes the socket, in place of any earlier one. */
int control_listen(struct error *error);
/* Accepts connections again, after the descriptors ran out. */
void control_resume(void);
/* With `remove`, the socket's name goes too. */
void control_close(bool remove);
/* Serves a connection that was made some other way. Returns null if it is refused. */
struct client *control_add_client(int fd);
