/*
 * One of a session's policies, and the kernel's copy of it. Equal compiled policies of one user
 * share a slot in the kernel.
 */
#pragma once

#include "daemon/sessions/policy_cache.h"

struct compiled {
    struct compiled *next;
    unsigned users;

    struct cached_policy *cached; /* with `context`, all that it was compiled from */
    struct buf context;
    uid_t uid;
    /* The id of a container's session, or 0. Its labels and mounts must end with that session. */
    uint64_t enclosure;
    uint32_t slot;
    struct compiled_policy tables;
};

struct layer {
    struct cached_policy *cached;
    struct compiled *compiled; /* null if the kernel holds a policy that is not compiled here */
    struct preparation *preparation;
    enum mode_choice mode;
    bool administrator; /* it follows the administrator's policy */
    bool unknown;       /* it was adopted without its sources, and `cached` only names its rules */
};

/* If the layer has this policy already, it keeps what has been prepared for it. */
void layer_choose(struct layer *layer, struct cached_policy *cached, enum mode_choice mode,
                  bool administrator);
void layer_release(struct layer *layer);

bool layer_audits(const struct layer *layer);
const char *layer_mode_name(const struct layer *layer);
/* Returns its entry for struct pk_session. */
uint32_t layer_word(const struct layer *layer);
/* Returns its share of the memory that its policy takes. */
size_t layer_bytes(const struct layer *layer);

/*
 * Returns a loaded policy that was compiled from the same input as `wanted`, with one more user; or
 * null. `held` is the slot that an adopted session has in the kernel, or null.
 */
struct compiled *compiled_find(const struct compiled *wanted, const uint32_t *held);
/*
 * Sets `*out` to a loaded policy with the cells of `*wanted`, with one more user. If there is none,
 * it takes `*wanted` over, and adopts `held` for it or loads it into a new slot.
 */
int compiled_load(struct compiled **wanted, const uint32_t *held, struct compiled **out,
                  struct error *error);
/* For one that is not loaded. */
void compiled_free(struct compiled *compiled);
/* Unloads the policies that no session uses. */
void layers_sweep(void);
