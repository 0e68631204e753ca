#pragma once

#include <stdlib.h>

#define DEFAULT_STATE "/var/lib/picket"
/* Set for the command, so that a nested run and `picket hook` find their collector. */
#define STATE_VARIABLE "PICKET_STATE"

static inline const char *state_default(void)
{
    const char *state = getenv(STATE_VARIABLE);

    return state && *state ? state : DEFAULT_STATE;
}
