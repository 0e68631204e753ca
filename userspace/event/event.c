#include "event/event.h"

#include "abi/policy.h"
#include "event/members.h"

static const struct event_field empty_fields[] = {
#define X(symbol, string, of_kind) {.kind = FIELD_##of_kind, .name = {string, sizeof(string) - 1}},
    EVENT_FIELDS(X)
#undef X
};

bool field_is(const struct event_field *field, enum field_id id)
{
    struct text name = field->name, pattern = empty_fields[id].name;
    const char *star = strchr(pattern.data, '*');
    size_t before, after;

    if (!star)
        return text_equal(name, pattern);
    before = (size_t)(star - pattern.data);
    after = pattern.size - before - 1;
    return name.size >= pattern.size && memcmp(name.data, pattern.data, before) == 0 &&
           memcmp(name.data + name.size - after, star + 1, after) == 0;
}

struct event_field field_number(enum field_id id, uint64_t number)
{
    struct event_field field = empty_fields[id];

    field.number = number;
    return field;
}

struct event_field field_bool(enum field_id id, bool value)
{
    return field_number(id, value);
}

struct event_field field_text(enum field_id id, struct text text)
{
    struct event_field field = empty_fields[id];

    field.text = text;
    return field;
}

struct event_field field_list(enum field_id id, struct text texts)
{
    return field_text(id, texts);
}

struct event_field field_for(struct event_field field, const char *part, struct buf *name)
{
    name->size = 0;
    for (size_t i = 0; i < field.name.size; i++) {
        if (field.name.data[i] == '*')
            buf_puts(name, part);
        else
            buf_putc(name, field.name.data[i]);
    }
    field.name = (struct text){name->data, name->size};
    return field;
}

const struct event_field *event_field(const struct event *event, enum field_id id)
{
    for (size_t i = 0; i < event->field_count; i++) {
        if (text_equal(event->fields[i].name, empty_fields[id].name))
            return &event->fields[i];
    }
    return NULL;
}

struct text event_field_text(const struct event *event, enum field_id id)
{
    const struct event_field *field = event_field(event, id);

    return field ? field->text : (struct text){0};
}

uint64_t event_field_number(const struct event *event, enum field_id id)
{
    const struct event_field *field = event_field(event, id);

    return field ? field->number : 0;
}

bool event_is_own_login(const struct event *event)
{
    static const char family[] = "cred.agent.";

    return event->outcome == PK_EXCEPTED && event->role == PK_ROLE_AGENT &&
           event->rule.size >= sizeof(family) &&
           memcmp(event->rule.data, family, sizeof(family) - 1) == 0;
}

bool session_within(const struct event_session *session, uint64_t id)
{
    for (size_t i = 0; i < ARRAY_SIZE(session->ancestors); i++) {
        if (id && session->ancestors[i] == id)
            return true;
    }
    return session->id == id;
}

uint64_t session_outermost(const struct event_session *session)
{
    uint64_t id = session->id;

    for (size_t i = 0; i < ARRAY_SIZE(session->ancestors) && session->ancestors[i]; i++)
        id = session->ancestors[i];
    return id;
}

bool session_equal(const struct event_session *a, const struct event_session *b)
{
    return a->id == b->id && memcmp(a->ancestors, b->ancestors, sizeof(a->ancestors)) == 0 &&
           members_equal(a, b, MEMBERS(session)) &&
           members_equal(&a->workload, &b->workload, MEMBERS(workload));
}

bool process_equal(const struct event_process *a, const struct event_process *b)
{
    return a && b ? members_equal(a, b, MEMBERS(process)) : a == b;
}

/* A copy takes two passes. In the first, `data` is null and the pass only measures. */
struct arena {
    char *data;
    size_t used;
};

/* Returns the copy or, in the measuring pass, the original. */
static void *place(struct arena *arena, const void *data, size_t size, size_t alignment)
{
    size_t at = (arena->used + alignment - 1) & ~(alignment - 1);

    if (!data || !size)
        return NULL;
    arena->used = at + size;
    return arena->data ? memcpy(arena->data + at, data, size) : (void *)data;
}

#define PLACE(arena, items, count)                                                                 \
    place((arena), (items), sizeof(*(items)) * (count), _Alignof(__typeof__(*(items))))

static inline void place_texts(struct arena *arena, void *copy, const struct member *members,
                               size_t count)
{
#pragma GCC unroll 64
    for (size_t id = 1; id < count; id++) {
        if (members[id].kind == MEMBER_TEXT) {
            struct text *text = member_in(copy, members[id]);
            const char *data = place(arena, text->data, text->size, 1);

            if (arena->data)
                text->data = data;
        }
    }
}

static void *place_processes(struct arena *arena, const struct event_process *from, size_t count)
{
    struct event_process *copy = PLACE(arena, from, count);

    for (size_t i = 0; copy && i < count; i++)
        place_texts(arena, &copy[i], MEMBERS(process));
    return copy;
}

static void *place_process(struct arena *arena, const void *from)
{
    return place_processes(arena, from, 1);
}

static void *place_session(struct arena *arena, const void *from)
{
    struct event_session *copy = PLACE(arena, (const struct event_session *)from, 1);

    if (copy) {
        place_texts(arena, copy, MEMBERS(session));
        place_texts(arena, &copy->workload, MEMBERS(workload));
    }
    return copy;
}

static void *place_event(struct arena *arena, const void *from)
{
    struct event event = *(const struct event *)from;
    struct event *copy = PLACE(arena, (const struct event *)from, 1);
    struct event_field *fields = PLACE(arena, event.fields, event.field_count);

    for (size_t i = 0; fields && i < event.field_count; i++)
        place_texts(arena, &fields[i], MEMBERS(field));
    event.fields = fields;
    event.session = place_session(arena, event.session);
    event.ancestry = place_processes(arena, event.ancestry, event.ancestry_count);
    for (size_t id = 1; id < ARRAY_SIZE(event_members); id++) {
        if (event_members[id].kind == MEMBER_PROCESS) {
            process_ref *process = member_in(&event, event_members[id]);

            *process = place_process(arena, *process);
        }
    }
    place_texts(arena, &event, MEMBERS(event));
    if (arena->data && copy)
        *copy = event;
    return copy;
}

static void *copy_with(void *(*pass)(struct arena *arena, const void *from), const void *from)
{
    struct arena arena = {0};

    if (!from)
        return NULL;
    pass(&arena, from);
    arena = (struct arena){.data = xcalloc(1, arena.used)};
    return pass(&arena, from);
}

struct event *event_copy(const struct event *event)
{
    return copy_with(place_event, event);
}

struct event_process *event_process_copy(const struct event_process *process)
{
    return copy_with(place_process, process);
}

struct event_session *event_session_copy(const struct event_session *session)
{
    return copy_with(place_session, session);
}
