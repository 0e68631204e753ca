/* The object `picket` of an ECS line, which holds everything that ECS has no field for. */
#pragma once

#include "event/event.h"

/* For a rename or link, `file` is the new name, as rules for ECS expect. The target is the old. */
static inline bool has_new_name(const struct event *event)
{
    return event_subject(event) == EVENT_FILE && event->second.size &&
           (event->op == PK_FILE_RENAME || event->op == PK_FILE_LINK);
}

void ecs_put_own(struct buf *out, const struct event *event);
