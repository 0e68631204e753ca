/* Runtimes that give their programs a kernel of their own, into which picket cannot see. */
#pragma once

#include "base/text.h"

/* Each returns a runtime's name for display, as a static string, or null. */

/* By the name, handler or path that a container's configuration has for its runtime. */
const char *opaque_runtime_named(struct text name);
/* By an exec. `args` are each NUL-terminated. */
const char *opaque_runtime_started(struct text path, struct text args);
