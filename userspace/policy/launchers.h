/* The programs that people start an agent through, and the agent that such a command starts. */
#pragma once

#include "base/text.h"

/* By base name; it ends with null. */
extern const char *const launcher_names[];

/*
 * The shipped profile of the agent that a command starts, itself or through launchers; else
 * "default". `arguments` are each NUL-terminated.
 */
const char *profile_for_arguments(struct text arguments);
