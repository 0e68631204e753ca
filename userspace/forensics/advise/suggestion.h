/* The narrowest change to a policy that lets one recorded event through. */
#pragma once

#include "forensics/advise/reeval.h"

struct suggestion {
    struct buf policy;  /* YAML that extends the policy; empty if there is none to offer */
    struct buf summary; /* what it opens, or why there is none */
    bool checked;       /* the kernel's verdict code denies the event without it, and not with it */
};

void suggestion_find(const struct event_context *context, struct suggestion *out);
void suggestion_free(struct suggestion *suggestion);

/* Finds the entry under the policy's `dns` or `egress` key that made the rule apply, if any. */
bool suggestion_setting(const struct event_context *context, const struct rule *rule,
                        const char **name, struct place *place);
