/*
 * Text that an encoder has rendered, kept for later events that point to the same things. So it
 * must not outlive anything that an event points to. A null one keeps nothing.
 */
#pragma once

#include "event/event.h"

struct fragments;

struct fragments *fragments_new(void);
void fragments_free(struct fragments *known);
DEFINE_CLEANUP(struct fragments *, fragments_free)

/*
 * Each appends what `render` appends. Each renderer must be called either always or never where
 * JSON needs a comma. A process belongs to one session.
 */
void fragment_of_session(struct buf *out, struct fragments *known,
                         const struct event_session *session,
                         void (*render)(struct buf *, const struct event_session *));
void fragment_of_process(struct buf *out, struct fragments *known,
                         const struct event_session *session, const struct event_process *process,
                         void (*render)(struct buf *, const struct event_session *,
                                        const struct event_process *));
/* `shape` is an event with zeros for what `render` does not show, so that many events share it. */
void fragment_of_shape(struct buf *out, struct fragments *known, const struct event *shape,
                       void (*render)(struct buf *, const struct event *));
