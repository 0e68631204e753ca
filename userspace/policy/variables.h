/* What `~` and `$NAME` at the start of a pattern stand for. */
#pragma once

#include "base/text.h"
#include "policy/policy.h"

#define VARIABLE_OWN_FILES "$PICKET_FILES"
#define VARIABLE_OWN_STATE "$PICKET_STATE"
/* With policy_context.every_home: a component of an expansion that stands for any name. */
#define VARIABLE_ANY_NAME "\1"

/* Whether a pattern may use this environment variable, as in "$CODEX_HOME/auth.json". */
bool policy_reads_variable(const char *name);
/* The same, but also true for picket's own two variables. */
bool variable_exists(const char *name);
/* Returns the variable that `name` is most likely a typo for, or null. */
const char *variable_nearest(const char *name);

/* Whether `~` is also /root and each folder in /home. It always is for root, who can read them. */
bool context_has_every_home(const struct policy_context *context);

/* Adds the absolute paths that a pattern's `~` or variable stands for, or "/" if it has neither. */
void variable_expand_start(const char *pattern, const struct policy_context *context,
                           struct strings *out);
/* Whether variable_expand_start() adds the same paths for both patterns. */
bool variable_same_start(const char *a, const char *b);
