#pragma once

#include "policy/parse/reader.h"

/* Applies a document's `rules` list. An entry with a known id changes that rule. */
int read_rules(const struct policy_reader *reader, const struct doc_node *list);
