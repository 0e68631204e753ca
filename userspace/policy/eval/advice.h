/* Warnings about rules that are valid, but unlikely to do what their writer meant. */
#pragma once

#include "policy/compile/compiled.h"
#include "policy/policy.h"

struct warning {
    struct place place;
    char *text;
};

struct warnings {
    struct warning *items;
    size_t count;
};

/* `compiled` is the policy, compiled in that context. */
void policy_advise(const struct policy *policy, const struct policy_context *context,
                   const struct compiled_policy *compiled, struct warnings *out);
void warnings_free(struct warnings *warnings);
