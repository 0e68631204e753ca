/* Findings that no single verdict shows. The catalog has their names and thresholds. */
#pragma once

#include "abi/policy.h"
#include "detect/findings.h"

/* Borrows both arguments. */
struct joins *joins_new(const struct detect_source *source, struct findings *findings);
void joins_free(struct joins *joins);

/*
 * Takes each event, and passes a violation on to the findings. Returns how many times that
 * violation has now happened, or 0 for any other event.
 */
uint64_t joins_note(struct joins *joins, const struct event *event);

static inline bool event_reads_secret(const struct event *event)
{
    return event->type == EVENT_FILE && (event->flags & PK_FLAG_SECRET) &&
           event->op == PK_FILE_OPEN && (event->access & PK_ACCESS_READ) &&
           event->outcome != PK_DENIED;
}
