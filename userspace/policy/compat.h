#pragma once

#include "policy/policy.h"

/* Why the compat engine cannot hold the rule in full, or null if it can. */
const char *compat_shortfall(const struct rule *rule);
