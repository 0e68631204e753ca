/* Turns the fields of a kernel record into those of an event. */
#pragma once

#include "event/event.h"
#include "event/lift.h"

/* An event and the storage for its fields. Zero it once, and reuse it for many records. */
struct record_event {
    struct event event;
    struct event_field fields[8]; /* records use up to 5, and the rest are for the caller */
    struct buf texts[PK_TEXTS];
    char grant[GRANT_ID_SIZE];
};

void record_event_free(struct record_event *out);

static inline void record_event_add(struct record_event *out, struct event_field field)
{
    out->fields[out->event.field_count++] = field;
}

/* Whether its type, outcome, layer and sizes are in range. The other functions require that. */
bool record_valid(const struct pk_record *record);
/* Returns text number `index` in its readable form. It borrows from the record or from `out`. */
struct text record_text(const struct pk_record *record, unsigned index, struct record_event *out);
/* Completes `out->event`, whose session and rule are set and whose other members may be zero. */
void record_describe(const struct pk_record *record, struct record_event *out);

/* Whether the record becomes an event. */
static inline bool record_is_numbered(const struct pk_record *record)
{
    return record->type != PK_EMPTY && !(record->flags & PK_FLAG_CONTEXT);
}

/* If an exec is refused, the process goes on with the program that it had. */
static inline bool record_is_refused_exec(const struct pk_record *record)
{
    return record->type == PK_EXEC && record->outcome == PK_DENIED &&
           !(record->flags & PK_FLAG_KILLED);
}
