#pragma once

#include "policy/parse/reader.h"

/* Applies a document's top-level keys, except `extends`, which the caller has already followed. */
int read_policy_keys(const struct policy_reader *reader, const struct doc_node *root);
/* Applies the defaults that depend on several documents. Call it after the last one. */
void settle_policy(struct policy *policy);
