/* Lays one document's keys over a policy. */
#pragma once

#include "policy/pattern.h"

struct policy_reader {
    struct policy *policy;
    bool shipped;   /* the document is */
    size_t *budget; /* patterns, addresses and names left */
    struct error *error;
};

/* All but `extends`, which the caller has followed already. */
int read_policy_keys(const struct policy_reader *reader, const struct doc_node *root);
int read_rules(const struct policy_reader *reader, const struct doc_node *list);
/* These two take an entry of that list. */
bool names_something(const struct doc_node *map);
int change_rule(const struct policy_reader *reader, const struct doc_node *map, struct rule *rule);
/* Settles what depends on several documents. */
void settle_policy(struct policy *policy);

/* Adds a list's patterns. */
int read_patterns(const struct policy_reader *reader, const struct doc_node *list,
                  enum pattern_use use, struct patterns *out);
/* Adds the short list that `map` has under `key`. */
int read_strings(const struct policy_reader *reader, const struct doc_node *map, const char *key,
                 struct strings *out);
/* Letters, digits, dots, dashes and underscores. */
int read_identifier(const struct policy_reader *reader, const struct doc_node *node,
                    const char *what, const char **out);
/* `[]`, which takes away inherited exceptions and allowances. */
bool is_empty_list(const struct doc_node *node);

void policy_digest(struct policy *policy);
