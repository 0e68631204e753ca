/* Gives options to an agent that a shell script starts, as in `bash -c 'cd src && codex'`. */
#pragma once

#include "base/text.h"

/*
 * The script with `options`, which are each NUL-terminated, quoted after the agent's name in every
 * command that starts it. Null if there is no such command outside quotes. The caller frees it.
 */
char *agent_script_with_options(const char *script, const char *agent, struct text options);
