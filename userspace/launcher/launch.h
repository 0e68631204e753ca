/* `picket run`: enrols a child in a session, and stands in for it until it ends. */
#pragma once

#include "ipc/link.h"
#include "launcher/identity.h"

struct launch_request {
    const char *state;
    const char *engine;
    const struct identity *identity;
    const struct buf *start; /* the MESSAGE_START */
    int log;                 /* or -1 */
    char **argv;
    const char *agent; /* the name of the session's agent, or "default" */
};

/* Returns the exit status, or dies by the command's signal. */
int launch(const struct launch_request *request);

/* Starts a collector, which only root can. It stays while `hold` is open, even with no session. */
int launch_collector(const char *state, const char *engine, struct link *hold, struct error *error);
