/* Writes events as Elastic Common Schema 9.4.0. docs/soc.md has the mapping. */
#pragma once

#include "event/event.h"

#define ECS_OPENING "{\"agent\":{\"type\":\"picket\""

/* Appends one object, with no newline. `out` is empty or ends in a newline. */
void ecs_encode(struct buf *out, const struct event *event);
