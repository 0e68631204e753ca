/* Names the rule and the policy of a record, as they were when the kernel evaluated it. */
#pragma once

#include "detect/catalog.h"
#include "event/event.h"
#include "policy/policy.h"

/* The rules that were last loaded into each layer, for later sessions to share. Zero is empty. */
struct rule_cache {
    struct rule_table *last[PK_LAYERS_MAX];
};

void rule_cache_free(struct rule_cache *cache);

/* The rules of all layers of one session. */
struct ruleset *ruleset_new(struct rule_cache *cache);
void ruleset_free(struct ruleset *rules);
/* Copies what events need of `policy`, which applies to the records after number `sequence`. */
void ruleset_set_layer(struct ruleset *rules, size_t index, const struct policy *policy,
                       uint64_t sequence, uint64_t now);
/* Frees the replaced policies that no record after number `position` can name. */
void ruleset_expire(struct ruleset *rules, uint64_t position, uint64_t now);

/* Sets the event's rule, attacks, severity and policy from its record. */
void ruleset_apply(const struct ruleset *rules, const struct pk_record *record,
                   struct event *event);
/* Sets the event's policy to the session's own. */
void ruleset_name_policy(const struct ruleset *rules, struct event *event);
/* Returns the last layer's rule of that id, or null. With `alerting`, it must alert or deny. */
const struct rule_info *ruleset_find(const struct ruleset *rules, struct text id, bool alerting);
