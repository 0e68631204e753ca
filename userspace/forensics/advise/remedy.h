/* The narrowest change to a policy that lets one recorded event through. */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

/* What an event was judged with. */
struct circumstances {
    const struct policy *policy;
    const struct event *event;
    const char *home; /* or null */
};

struct remedy {
    struct buf policy;  /* YAML that extends the policy; empty if there is none to offer */
    struct buf summary; /* what it opens, or why there is none */
    bool checked;       /* the kernel's verdict code denies the event without it, and not with it */
};

void remedy_find(const struct circumstances *given, struct remedy *out);
void remedy_free(struct remedy *remedy);

/* The rule by which the policy denies the event in enforce mode, or null. */
const struct rule *remedy_denying_rule(const struct circumstances *given);
/* The entry of the policy's `dns` or `egress` key that brought the rule into play, if any. */
bool remedy_setting(const struct circumstances *given, const struct rule *rule, const char **name,
                    struct place *place);
