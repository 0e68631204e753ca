/* Keeps an agent from handing its work to a background server that it shares with outsiders. */
#pragma once

#include "base/error.h"

/* Changes the environment, in the process that will run `argv` and with its user's rights. */
int agent_servers_avoid(const char *agent, char *const *argv, struct error *error);
