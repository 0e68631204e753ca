/* Whether a tool process would be denied the files that a built-in tool is about to use. */
#pragma once

#include "ingest/hook.h"

/* Asks the collector at `state`, or with null only the kernel. Gives the denied path, or null. */
char *hook_find_denied(const struct hook *hook, const char *state);
