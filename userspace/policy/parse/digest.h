#pragma once

#include "policy/policy.h"

/* Sets policy->hash from the policy's meaning. Layout, order and file names do not count. */
void policy_digest(struct policy *policy);
