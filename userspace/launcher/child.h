/* The process that becomes the command. It connects, and waits to be enrolled before the exec. */
#pragma once

#include "ipc/message.h"
#include "launcher/launch.h"

struct child {
    pid_t pid;
    int channel;
};

/* Forks, and has the child connect `socket`. On failure no child is left. */
int child_start(struct child *child, int socket, const struct launch_request *request,
                struct error *error);
/* Lets the child run the command. `hooks` is the reply to the request for the agent's hooks. */
void child_release(struct child *child, const struct message *started, const struct message *hooks);
/* Ends a child that was not released. */
void child_abandon(struct child *child);
/* After the child has exited: whether it failed before the exec, and has printed why. */
bool child_failed(struct child *child);
