/* The programs that people start an agent through, and the agent that such a command starts. */
#pragma once

#include "base/text.h"

/* Base names, ending with a null pointer. */
extern const char *const launcher_names[];

/*
 * Returns the shipped profile of the agent that a command starts, directly or through launchers, or
 * "default" if it starts none. Each of `arguments` is NUL-terminated.
 */
const char *profile_for_arguments(struct text arguments);
