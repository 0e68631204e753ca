/* Turns a policy and its context into the table that bpf/logic reads. */
#pragma once

#include "policy/compile/compiled.h"
#include "policy/policy.h"

int policy_compile(const struct policy *policy, const struct policy_context *context,
                   struct compiled_policy *out, struct error *error);
