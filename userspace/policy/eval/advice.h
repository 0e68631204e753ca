/* What is enforced as written, but is unlikely to be what its writer meant. */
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

/* `image` is the policy, compiled in that context. */
void policy_advise(const struct policy *policy, const struct policy_context *context,
                   const struct image *image, struct warnings *out);
void warnings_free(struct warnings *warnings);
