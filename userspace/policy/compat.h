/* What the compat engine cannot enforce. */
#pragma once

#include "policy/policy.h"

/* Why the compat engine cannot hold the rule in full, or null if it can. */
const char *compat_shortfall(const struct rule *rule);

/* Refuses, with its place, a user's rule that the compat engine cannot hold. */
int policy_check_compat(const struct policy *policy, struct error *error);
