/* What `picket oci-hook` makes of the state that a runtime gives it. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define HOOK_STATE_MAX (4U << 20)
#define PROFILE_ANNOTATION "io.picket.profile"

/*
 * Refuses a container that has started. Gives the profile that its annotation names, for the caller
 * to free, or null. `allowed` has the names that may be chosen, between commas, or is null.
 */
int hook_state_check(struct text state, const char *allowed, char **profile, struct error *error);
