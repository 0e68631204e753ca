/* Findings that no single verdict shows. The catalog has their names and thresholds. */
#pragma once

#include "abi/policy.h"
#include "detect/findings.h"

/* Borrows both arguments. */
struct joins *joins_new(const struct detect_source *source, struct findings *findings);
void joins_free(struct joins *joins);

void joins_note(struct joins *joins, const struct event *event);
/*
 * If `violation` breaks a rule against traffic after a secret was read, sets the fields that name
 * that secret. Returns the number of fields set.
 */
size_t joins_explain(const struct joins *joins, const struct event *violation,
                     struct event_field fields[2]);

static inline bool event_reads_secret(const struct event *event)
{
    return event->type == EVENT_FILE && (event->flags & PK_FLAG_SECRET) &&
           event->op == PK_FILE_OPEN && (event->access & PK_ACCESS_READ) &&
           event->outcome != PK_DENIED;
}
