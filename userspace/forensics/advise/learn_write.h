/* The learned policy as YAML. Text from a process is checked, quoted or escaped on the way. */
#pragma once

#include "forensics/advise/learn.h"

/*
 * Appends the policy, and adds to `warnings` what its user should know. `extends` is a profile or
 * a file, or null for the profile that the sessions ran under.
 */
int learn_write(struct learn *learn, const char *extends, struct buf *out, struct strings *warnings,
                struct error *error);
