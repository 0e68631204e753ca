/* An event: what the journal stores and every sink and query reads. It borrows all it points to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/record.h"
#include "base/text.h"
#include "event/schema.h"
#include "event/workload.h"

enum event_type {
    EVENT_NONE, /* only as a related_type */
#define X(number, name, ...) EVENT_##name = (number),
    EVENT_TYPES(X)
#undef X
    EVENT_TYPE_COUNT
};
_Static_assert(EVENT_TYPE_COUNT <= 32, "a set of types is a uint32_t, also in the journal");

enum field_id {
#define X(symbol, ...) FIELD_##symbol,
    EVENT_FIELDS(X)
#undef X
};

/* The numbers are stored in journals. */
enum field_kind {
    FIELD_NUMBER = 1,
    FIELD_TEXT,
    FIELD_BOOL,
    FIELD_LIST, /* texts, each NUL-terminated */
};

enum event_process_flag {
    PROCESS_ARGS_CUT = 1 << 0,
    PROCESS_ARGS_UNKNOWN = 1 << 1,
    PROCESS_PATH_CUT = 1 << 2,
};

/* What all events of one session share. A collector's own events have one too. */
struct event_session {
    uint64_t id;                           /* shown as "s-" and 12 hex digits */
    uint64_t ancestors[PK_LAYERS_MAX - 1]; /* parent first, then zeros */
    struct workload workload;
    SESSION_MEMBERS(DECLARE_MEMBER)
};

struct event_process {
    PROCESS_MEMBERS(DECLARE_MEMBER)
};

typedef const struct event_process *process_ref;

struct event_field {
    FIELD_MEMBERS(DECLARE_MEMBER)
};

struct event {
    const struct event_session *session;
    uint64_t sequence;
    uint64_t time;                        /* nanoseconds since 1970 */
    const struct event_process *ancestry; /* of a finding, from the grandparent up */
    const struct event_field *fields;
    EVENT_MEMBERS(DECLARE_MEMBER)
};

/* Returns a bit for each type that has any of `traits`. */
static inline uint32_t types_with(unsigned traits)
{
    uint32_t types = 0;

#define X(number, name, word, own, ...) types |= (uint32_t)(((own) & traits) != 0) << (number);
    EVENT_TYPES(X)
#undef X
    return types;
}

static inline bool type_has(enum event_type type, unsigned traits)
{
    return types_with(traits) >> type & 1;
}

/* Whether `field` is that one. A "*" in the schema's name matches any text. */
bool field_is(const struct event_field *field, enum field_id id);

/* The schema gives each of these its name and its kind. They borrow the text. */
struct event_field field_number(enum field_id id, uint64_t number);
struct event_field field_bool(enum field_id id, bool value);
struct event_field field_text(enum field_id id, struct text text);
struct event_field field_list(enum field_id id, struct text texts);
/* Returns `field` with `part` in place of the "*" in its name. The new name is kept in `name`. */
struct event_field field_for(struct event_field field, const char *part, struct buf *name);

/* If the event lacks the field, these return null, an empty text and 0. */
const struct event_field *event_field(const struct event *event, enum field_id id);
struct text event_field_text(const struct event *event, enum field_id id);
uint64_t event_field_number(const struct event *event, enum field_id id);

/* Returns the event's type or, for a finding, the type of the event behind it. */
static inline enum event_type event_subject(const struct event *event)
{
    return event->type == EVENT_FINDING ? event->related_type : event->type;
}

/* If a process asks a proxy for a name, only the proxy learns the address. */
static inline bool event_lacks_address(const struct event *event)
{
    return event_subject(event) == EVENT_PROXY && event->target.size && !event->address.halves[0] &&
           !event->address.halves[1];
}

/* Whether it is the agent's use of its own login, which exposes nothing. */
bool event_is_own_login(const struct event *event);

/* Whether `session` is `id` or lies below it. */
bool session_within(const struct event_session *session, uint64_t id);
/* Returns its own id, or that of the outermost session above it. */
uint64_t session_outermost(const struct event_session *session);
bool session_equal(const struct event_session *a, const struct event_session *b);
bool process_equal(const struct event_process *a, const struct event_process *b);

/* Deep copies, each in one allocation for free(). */
struct event *event_copy(const struct event *event);
struct event_process *event_process_copy(const struct event_process *process);
struct event_session *event_session_copy(const struct event_session *session);
