/* What the compat engine cannot enforce. */
#pragma once

#include "policy/policy.h"

/* Returns why the compat engine cannot fully enforce the rule, or null if it can. */
const char *compat_shortfall(const struct rule *rule);

/* Fails, with the rule's place, if the compat engine cannot enforce a user's rule. */
int policy_check_compat(const struct policy *policy, struct error *error);
