/*
 * Text that an encoder has rendered, kept for later events that point to the same things. The owner
 * clears it before anything that an event points to is changed or freed. Zero is a valid empty one,
 * and a null one keeps nothing.
 */
#pragma once

#include "event/event.h"

#define FRAGMENT_SLOTS 256
#define FRAGMENT_SHAPES 32

struct fragments {
    struct buf text;
    struct fragment {
        uintptr_t thing, renderer;
        uint32_t offset, size;
    } slots[FRAGMENT_SLOTS];
    struct shape_fragment {
        struct fragment fragment;
        struct event shape;
    } shapes[FRAGMENT_SHAPES];
};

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
void fragments_clear(struct fragments *known);
void fragments_free(struct fragments *known);
