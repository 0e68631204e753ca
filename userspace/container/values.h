/* Bounded reads of values that someone else wrote. */
#pragma once

#include <jansson.h>

#include "base/mem.h"
#include "container/identify.h"

/* Sets a workload's member only if it is empty, so the most trusted source must come first. */
void name_set(struct text *member, struct text value);
void note_runtime(struct container *out, struct text name, bool claimed);
/* Returns null if the text is not JSON. */
json_t *json_parse(struct text text, json_error_t *fault);
/* Returns a string member up to its first NUL, or "" for anything else. A NUL follows it. */
struct text json_text(const json_t *object, const char *key);
