/* Reads a policy from YAML, following `extends`. */
#pragma once

#include "policy/policy.h"

/* Errors read "FILE:LINE:COLUMN: cause". Files are read with the calling thread's rights. */
int policy_load_file(const char *path, struct policy **out, struct error *error);
int policy_load_profile(const char *name, struct policy **out, struct error *error);
/* Opens no file: `extends` finds files among the sources alone. */
int policy_load_sources(const struct policy_sources *sources, struct policy **out,
                        struct error *error);
