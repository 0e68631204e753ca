/* What `picket run` adds to an agent's environment and arguments. */
#pragma once

#include "ipc/message.h"

/*
 * For the process that is about to run `argv`, given the collector's reply to a request for hooks.
 * It sets variables, says what is missing, and returns the arguments to run, or null to refuse.
 */
char **agent_setup(const struct message *supplied, char **argv, struct error *error);
/*
 * Sets variables that keep an agent from handing its work to a background server that it shares
 * with outsiders. Call it in the same process, with its user's rights.
 */
int agent_servers_avoid(const char *agent, char *const *argv, struct error *error);
