/* What `~` and `$NAME` at the start of a pattern stand for. */
#pragma once

#include "base/text.h"
#include "policy/policy.h"

#define VARIABLE_OWN_FILES "$PICKET_FILES"
#define VARIABLE_OWN_STATE "$PICKET_STATE"
/* With policy_context.every_home: a component of an expansion that stands for any name. */
#define VARIABLE_ANY_NAME "\1"

bool variable_exists(const char *name);
/* The variable that `name` is most likely a slip for, or null. */
const char *variable_nearest(const char *name);

/* Whether `~` is also /root and each folder in /home. It always is for root, who can read them. */
bool context_has_every_home(const struct policy_context *context);

/* Adds the distinct absolute paths, in plain form, that `start` ("~" or "$NAME") stands for. */
void variable_expand(struct text start, const struct policy_context *context, struct strings *out);
