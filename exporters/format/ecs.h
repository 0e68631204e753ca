/* Events as Elastic Common Schema 9.4.0. docs/soc.md has the mapping. */
#pragma once

#include "exporters/format/fragments.h"

#define ECS_OPENING "{\"agent\":{\"type\":\"picket\""

/* Appends one object, with no newline. `out` is empty or ends in a newline. */
void ecs_encode(struct buf *out, const struct event *event);
void ecs_encode_with(struct buf *out, struct fragments *known, const struct event *event);
