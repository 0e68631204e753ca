/*
 * Path patterns. The canonical form has no braces and no `.`, starts with `/`, `~`, `$NAME` or
 * `**`, never has two `**` in a row, and keeps its backslash escapes. A pattern that covers a
 * folder's contents ends in `**`. An abstract socket is @ and one component.
 */
#pragma once

#include "abi/limits.h"
#include "base/text.h"
#include "policy/policy.h"

#define PATTERN_BYTES_MAX 4096

/* What is needed to apply one document to a policy. */
struct policy_reader {
    struct policy *policy;
    bool shipped;   /* whether the document is a shipped one */
    size_t *budget; /* how many more patterns, addresses and names are allowed */
    struct error *error;
};

enum pattern_use {
    PATTERN_FILE,
    PATTERN_SOCKET, /* may be abstract */
    PATTERN_PROGRAM,
};

/* Appends the patterns that a list expands to, and charges each to the budget. */
int patterns_read(const struct policy_reader *reader, const struct doc_node *list,
                  enum pattern_use use, struct patterns *out);
/* Subtracts one from the budget, or fails because the policy is too large. */
int pattern_charge(const struct policy_reader *reader, const struct doc_node *node);

enum component_kind {
    COMPONENT_NAME,
    COMPONENT_WILDCARD,
    COMPONENT_DEEP,
};

struct component {
    enum component_kind kind;
    size_t prefix; /* of a wildcard: the bytes before it */
    size_t size;
    char bytes[PK_NAME_MAX + 1]; /* without escapes or the wildcard, and terminated */
};

/* Returns the leading "~" or "$NAME" of a canonical pattern, or nothing if it has neither. */
struct text pattern_start(const char *pattern);
/* Reads the next component of what follows a canonical pattern's start or its @. */
bool pattern_next(const char **at, bool abstract, struct component *out);
