/* An event's processes in ECS. */
#pragma once

#include "event/event.h"

/* Writes `process`, with its parent, and `user`. */
void ecs_put_process(struct buf *out, const struct event *event);
/* Writes the members of `picket` that say more about those processes, and the ancestry. */
void ecs_put_process_extras(struct buf *out, const struct event *event);
