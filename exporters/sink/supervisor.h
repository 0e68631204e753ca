/*
 * Keeps one exporter running, for as long as there are sinks. A thread starts the process,
 * replaces it if it dies or stops answering, and pauses longer after each early death.
 */
#pragma once

#include "base/error.h"

/*
 * Returns a socket to a new sink worker. It waits while the exporter is being started. During the
 * pause before a restart it fails at once, and says how the last exporter ended.
 */
int exporter_connect(struct error *error);
/* Closes the socket of a worker that has ended as it should. */
void exporter_disconnect(int socket);
/*
 * Closes the socket of a worker that broke off or sent garbage. That worker might still write, so
 * this waits until its exporter is dead, killing it if need be. It sets `cause` to how it ended.
 */
void exporter_abandon(int socket, struct error *cause);

/* Kills the exporter and ends the thread. Call it after the last sink_stop(). */
void exporter_stop(void);
