/* The ways in which `policy test` tries a policy. */
#pragma once

#include "policy/policy.h"

/* Prints a verdict for each query of a table. `path` may be "-". */
int policy_test_dns(const struct policy *policy, const struct image *image, const char *path,
                    struct error *error);
