/* Loaded policies: one copy for equal sources. */
#pragma once

#include "daemon/collector.h"

struct rulebook {
    struct rulebook *next;
    unsigned users;
    struct policy *policy;
    struct buf sources; /* a message with the policy's fields */
};

/* Each of these gives a reference. */
struct rulebook *rulebook_of(struct collector *collector, struct policy *policy);
int rulebook_from_message(struct collector *collector, const struct message *message,
                          struct rulebook **out, struct error *error);
/* Null if there is no such profile. */
struct rulebook *rulebook_from_profile(struct collector *collector, const char *name);
struct rulebook *rulebook_share(struct rulebook *book);
void rulebook_drop(struct rulebook **book);
#define AUTO_RULEBOOK CLEANUP(rulebook_drop)
/* Refuses a policy that this collector's engine cannot hold. */
int rulebook_check(const struct collector *collector, const struct rulebook *book,
                   struct error *error);
/* Frees those that have no user, or all. */
void rulebooks_sweep(struct collector *collector, bool all);
