/* What the files of the ECS encoder share. A name has one JSON type, as an index demands. */
#pragma once

#include "event/fields.h"
#include "event/names.h"
#include "exporters/format/fragments.h"
#include "exporters/format/members.h"

/* Opens an object that end_optional() takes back if it stays empty. */
static inline size_t begin_optional(struct buf *out, const char *key)
{
    size_t before = out->size;

    json_begin(out, key);
    return before;
}

static inline void end_optional(struct buf *out, size_t before)
{
    if (out->data[out->size - 1] == '{')
        out->size = before;
    else
        json_end(out);
}

/* Writes "BOOT:SESSION:NUMBER", and leaves the string open. */
static inline void begin_event_id(struct buf *out, const char *key,
                                  const struct event_session *session, uint64_t sequence)
{
    char id[SESSION_ID_SIZE];

    json_put_raw(out, key, "\"");
    json_escape(out, session->boot_id);
    buf_putc(out, ':');
    buf_puts(out, session_id_format(session->id, id));
    buf_putc(out, ':');
    json_digits(out, sequence);
}

/* Then `file` is the new name, which rules for ECS expect, and the event's target the old one. */
static inline bool has_new_name(const struct event *event)
{
    return event_subject(event) == EVENT_FILE && event->second.size &&
           (event->op == PK_FILE_RENAME || event->op == PK_FILE_LINK);
}

/* `process`, with its parent, and `user`. */
void ecs_put_process(struct buf *out, struct fragments *known, const struct event *event);
/* The members of `picket` that say more about those, and the ancestry. */
void ecs_put_process_extras(struct buf *out, const struct event *event);
/* `picket`: all that ECS has no field for. */
void ecs_put_own(struct buf *out, const struct event *event);
