/* Checks the state that a runtime passes to `picket oci-hook`. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define HOOK_STATE_MAX (4U << 20)
#define PROFILE_ANNOTATION "io.picket.profile"

/*
 * Refuses a container that has already started. Stores the profile that its annotation names, which
 * the caller frees, or null. `allowed` lists the permitted names with commas between them, or is
 * null.
 */
int hook_state_check(struct text state, const char *allowed, char **profile, struct error *error);
