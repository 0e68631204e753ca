/* A least-privilege policy from recorded sessions. */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

struct learn;

/* `allow` lists, with commas, the rules whose denials are to be learned all the same; or is null.
 */
int learn_new(const char *allow, struct learn **out, struct error *error);
void learn_free(struct learn *learn);
DEFINE_CLEANUP(struct learn *, learn_free)

int learn_add(struct learn *learn, const struct event *event, struct error *error);

/*
 * Appends the policy, and adds to `warnings` what its user should know. `extends` is a profile or
 * a file, or null for the profile that the sessions ran under.
 */
int learn_write(struct learn *learn, const char *extends, struct buf *out, struct strings *warnings,
                struct error *error);
