/* Reads a document's rules, and the kinds of value that its other sections share with them. */
#pragma once

#include "policy/pattern.h"

/* Adds the short list that `map` has under `key`. */
int read_strings(const struct policy_reader *reader, const struct doc_node *map, const char *key,
                 struct strings *out);
/* Accepts only letters, digits, dots, dashes and underscores. */
int read_identifier(const struct policy_reader *reader, const struct doc_node *node,
                    const char *what, const char **out);
/* Whether the node is `[]`, which removes inherited exceptions and allowances. */
bool is_empty_list(const struct doc_node *node);

/* Applies a document's `rules` list. An entry with a known id changes that rule. */
int read_rules(const struct policy_reader *reader, const struct doc_node *list);
