/* The options with which `attach` and `oci-hook` choose a policy. */
#pragma once

#include "cli/client.h"

struct policy_choice {
    const char *policy, *profile, *mode, *record;
};

// clang-format off
#define POLICY_CHOICE_OPTIONS(choice) \
    {"policy", "FILE", "The policy to apply", &(choice).policy, NULL}, \
    {"profile", "NAME", "A shipped policy (default: the daemon's)", &(choice).profile, NULL}, \
    {"mode", "enforce|audit", "Deny, or only report (default: as the policy says)", \
     &(choice).mode, NULL}, \
    {"record", "violations|activity|everything", "What to record (default: activity)", \
     &(choice).record, NULL}
// clang-format on

/* Loads the policy, and adds it all to a request. */
int policy_choice_put(struct buf *request, const struct policy_choice *choice, struct error *error);
