#include "event/event.h"

#include "abi/image.h"
#include "base/mem.h"

const struct event_field *event_field(const struct event *event, const char *name)
{
    for (size_t i = 0; i < event->field_count; i++) {
        if (text_equal(event->fields[i].name, text_of(name)))
            return &event->fields[i];
    }
    return NULL;
}

struct text event_field_text(const struct event *event, const char *name)
{
    const struct event_field *field = event_field(event, name);

    return field ? field->text : (struct text){0};
}

uint64_t event_field_number(const struct event *event, const char *name)
{
    const struct event_field *field = event_field(event, name);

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
    return a->id == b->id && a->uid == b->uid && a->host == b->host &&
           memcmp(a->ancestors, b->ancestors, sizeof(a->ancestors)) == 0 &&
           text_equal(a->boot_id, b->boot_id) && text_equal(a->hostname, b->hostname) &&
           text_equal(a->machine_id, b->machine_id) && text_equal(a->agent, b->agent) &&
           workload_equal(&a->workload, &b->workload);
}

bool process_equal(const struct event_process *a, const struct event_process *b)
{
    if (!a || !b)
        return a == b;
    return a->start == b->start && a->image == b->image && a->pid == b->pid && a->uid == b->uid &&
           a->euid == b->euid && a->login_uid == b->login_uid && a->flags == b->flags &&
           text_equal(a->name, b->name) && text_equal(a->user, b->user) &&
           text_equal(a->path, b->path) && text_equal(a->script, b->script) &&
           text_equal(a->cwd, b->cwd) && text_equal(a->build_id, b->build_id) &&
           text_equal(a->args, b->args);
}

/* A copy is two walks over the same value: one with no room, which measures, and one that fills. */
struct room {
    char *data;
    size_t used;
};

static void *place(struct room *room, const void *data, size_t size, size_t alignment)
{
    size_t at = (room->used + alignment - 1) & ~(alignment - 1);

    if (!data || !size)
        return NULL;
    room->used = at + size;
    return room->data ? memcpy(room->data + at, data, size) : (void *)data;
}

#define PLACE(room, items, count)                                                                  \
    place((room), (items), sizeof(*(items)) * (count), _Alignof(__typeof__(*(items))))

static void place_texts(struct room *room, struct text *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *copy = place(room, texts[i]->data, texts[i]->size, 1);

        if (room->data)
            texts[i]->data = copy;
    }
}

#define PLACE_TEXTS(room, ...)                                                                     \
    place_texts((room), (struct text *[]){__VA_ARGS__},                                            \
                ARRAY_SIZE(((struct text *[]){__VA_ARGS__})))

static void *place_processes(struct room *room, const struct event_process *from, size_t count)
{
    struct event_process *copy = PLACE(room, from, count);

    for (struct event_process *p = copy; p && p < copy + count; p++)
        PLACE_TEXTS(room, &p->name, &p->user, &p->path, &p->script, &p->cwd, &p->build_id,
                    &p->args);
    return copy;
}

static void *place_process(struct room *room, const void *from)
{
    return place_processes(room, from, 1);
}

static void *place_session(struct room *room, const void *from)
{
    struct event_session *copy = PLACE(room, (const struct event_session *)from, 1);

    if (copy)
        PLACE_TEXTS(room, &copy->boot_id, &copy->hostname, &copy->machine_id, &copy->agent);
    for (size_t i = 0; copy && i < WORKLOAD_MEMBERS; i++)
        PLACE_TEXTS(room, workload_member(&copy->workload, i));
    return copy;
}

static void *place_event(struct room *room, const void *from)
{
    struct event e = *(const struct event *)from;
    struct event *copy = PLACE(room, (const struct event *)from, 1);
    struct event_field *fields = PLACE(room, e.fields, e.field_count);

    for (size_t i = 0; fields && i < e.field_count; i++)
        PLACE_TEXTS(room, &fields[i].name, &fields[i].text);
    e.fields = fields;
    e.session = place_session(room, e.session);
    e.process = place_process(room, e.process);
    e.parent = place_process(room, e.parent);
    e.ancestry = place_processes(room, e.ancestry, e.ancestry_count);
    PLACE_TEXTS(room, &e.rule, &e.attacks, &e.policy_name, &e.policy_hash, &e.target, &e.second,
                &e.message);
    if (room->data && copy)
        *copy = e;
    return copy;
}

static void *copy_with(void *(*walk)(struct room *room, const void *from), const void *from)
{
    struct room room = {0};

    if (!from)
        return NULL;
    walk(&room, from);
    room = (struct room){.data = xcalloc(1, room.used)};
    return walk(&room, from);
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
