/* Loaded policies: one counted copy for equal sources. */
#pragma once

#include "daemon/core/waiter.h"
#include "ipc/message.h"
#include "policy/compile/jobs.h"

struct cached_policy {
    struct cached_policy *next;
    unsigned users;
    struct policy *policy;
    struct buf sources; /* a message with the policy's fields */
};

/* Takes the policy over, and returns a reference. */
struct cached_policy *policy_cache_add(struct policy *policy);
/* Returns a reference to a shipped profile, or null if there is none of that name. */
struct cached_policy *policy_cache_profile(const char *name);
/* Frees the policies that have no user. */
void policy_cache_sweep(void);

struct cached_policy *cached_policy_share(struct cached_policy *cached);
void cached_policy_drop(struct cached_policy **cached);
#define AUTO_CACHED_POLICY CLEANUP(cached_policy_drop)
/* Refuses a policy that this collector's engine cannot hold. */
int cached_policy_check(const struct cached_policy *cached, struct error *error);

/* The loading of one policy. Zero is one that has not begun. It must not move meanwhile. */
struct policy_load {
    struct outcome outcome;
    struct policy_job *job;
    struct cached_policy *cached; /* the result */
};

/* Has a worker parse the policy in a message from `uid`, and returns WAITING meanwhile. */
int policy_cache_load(struct policy_load *load, const struct message *message, uid_t uid,
                      struct waiter *waiter, struct error *error);
void policy_load_free(struct policy_load *load);
