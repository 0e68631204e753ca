/* The process that becomes the command. It connects, waits to be enrolled, and only then runs it.
 */
#pragma once

#include "ipc/message.h"
#include "launcher/launch.h"

struct child {
    pid_t pid;
    int channel;
};

/* Forks, and has the child connect `socket`. On failure, with state_connect()'s code, it is gone.
 */
int child_start(struct child *child, int socket, const struct launch_request *request,
                struct error *error);
/* Lets it go on, given the MESSAGE_STARTED and the reply to the request for its hooks. */
void child_release(struct child *child, const struct message *started, const struct message *hooks);
/* Ends a child that was not released. */
void child_abandon(struct child *child);
/* Once it has exited: whether it failed before the command ran, and has said why. */
bool child_failed(struct child *child);
