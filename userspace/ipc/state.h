/* The state folder: its lock elects the collector, and its socket reaches it. */
#pragma once

#include "base/error.h"
#include "base/paths.h"

#define CONTROL_SOCKET "control.sock"
#define STATE_LOCK "lock"

struct state {
    char *path; /* absolute, with no links */
    int fd;
};

/* For root. Makes the folder if need be, and refuses one that another user could change. */
int state_open(const char *path, struct state *out, struct error *error);
void state_close(struct state *state);
/* Returns the descriptor that holds the lock, or -EWOULDBLOCK. */
int state_lock(const struct state *state, struct error *error);
/* For the holder of the lock. Returns a listening socket that does not block. */
int state_listen(const struct state *state, struct error *error);
/* Connects a Unix stream socket. -ECONNREFUSED means that no collector is there. */
int state_connect(const char *path, int socket, struct error *error);
