#include "journal/decode.h"

#include "event/members.h"

/* Format 1 has no tags. It stores the members with ids 1 to these, in that order. */
enum {
    FORMAT_1_EVENT = 31,
    FORMAT_1_PROCESS = 14,
    FORMAT_1_SESSION = 5,
    FORMAT_1_WORKLOAD = 9,
    FORMAT_1_FIELD = 4,
};

/* A read past the end, or a value out of range, sets `bad`; every later read returns zero. */
struct input {
    struct text rest;
    bool bad, tagged;
    struct decoded *out;
    struct event_process **processes;
    size_t process_count;
};

static void *own(struct decoded *decoded, size_t count, size_t size)
{
    return *ARRAY_PUSH(decoded->owned, decoded->owned_count) = xcalloc(count, size);
}

static void reject(struct input *in)
{
    in->bad = true;
    in->rest.size = 0;
}

static void *own_items(struct input *in, size_t count, size_t size)
{
    if (count > BLOCK_ITEMS_MAX - in->out->items)
        reject(in);
    if (in->bad || !count)
        return NULL;
    in->out->items += count;
    return own(in->out, count, size);
}

static uint64_t take_number(struct input *in)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 64 && in->rest.size; shift += 7) {
        uint8_t byte = (uint8_t)*in->rest.data++;

        in->rest.size--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    reject(in);
    return 0;
}

static uint64_t take_difference(struct input *in)
{
    uint64_t number = take_number(in);

    return number >> 1 ^ (0 - (number & 1));
}

static struct text take_text(struct input *in)
{
    uint64_t size = take_number(in);
    struct text text = {in->rest.data, size};

    if (size > in->rest.size) {
        reject(in);
        return (struct text){"", 0};
    }
    in->rest = (struct text){text.data + size, in->rest.size - size};
    return text;
}

static inline enum wire_type wire_of(struct member member)
{
    if (member.kind == MEMBER_PROCESS)
        return WIRE_PROCESS;
    return member.kind == MEMBER_TEXT || member.kind == MEMBER_ADDRESS ? WIRE_BYTES : WIRE_NUMBER;
}

/* For any kind but MEMBER_PROCESS. */
static inline void take_value(struct input *in, void *object, struct member member)
{
    if (member.kind == MEMBER_TEXT) {
        *(struct text *)member_in(object, member) = take_text(in);
    } else if (member.kind == MEMBER_ADDRESS) {
        struct text bytes = take_text(in);

        if (bytes.size == member.size)
            memcpy(member_in(object, member), bytes.data, bytes.size);
        else
            reject(in);
    } else {
        uint64_t number = take_number(in);

        if (member.kind == MEMBER_BOOL && number > 1)
            reject(in);
        else
            member_set_number(object, member, number);
    }
}

/* Returns false at the struct's end. For an id that it does not know, `*member` is null. */
static inline bool take_tag(struct input *in, const struct member *members, size_t count,
                            const struct member **member, enum wire_type *wire)
{
    uint64_t tag = take_number(in), id = tag >> WIRE_BITS;

    *wire = (enum wire_type)(tag & ((1 << WIRE_BITS) - 1));
    *member = id < count && members[id].kind != MEMBER_UNUSED ? &members[id] : NULL;
    if (*member && wire_of(**member) != *wire)
        reject(in);
    return tag && !in->bad;
}

static void skip_value(struct input *in, enum wire_type wire)
{
    if (wire == WIRE_NUMBER)
        take_number(in);
    else if (wire == WIRE_BYTES)
        take_text(in);
    else
        reject(in);
}

/* For any struct but an event. None of them refers to a process, so the nesting is bounded. */
static void take_struct(struct input *in, void *object, const struct member *members, size_t count,
                        size_t format_1_count)
{
    const struct member *member;
    enum wire_type wire;

    for (size_t id = 1; !in->tagged && id <= format_1_count; id++)
        take_value(in, object, members[id]);
    while (in->tagged && take_tag(in, members, count, &member, &wire)) {
        if (member)
            take_value(in, object, *member);
        else
            skip_value(in, wire);
    }
}

static const struct event_process *take_process(struct input *in)
{
    uint64_t reference = take_number(in);
    struct event_process *process;

    if (reference >= PROCESS_KNOWN) {
        if (reference - PROCESS_KNOWN < in->process_count)
            return in->processes[in->process_count - 1 - (reference - PROCESS_KNOWN)];
        reject(in);
    }
    if (reference != PROCESS_NEW || !(process = own_items(in, 1, sizeof(*process))))
        return NULL;
    take_struct(in, process, MEMBERS(process), FORMAT_1_PROCESS);
    return *ARRAY_PUSH(in->processes, in->process_count) = process;
}

static void take_lists(struct input *in, struct event *event)
{
    struct event_process *ancestry = own_items(in, event->ancestry_count, sizeof(*ancestry));
    struct event_field *fields = own_items(in, event->field_count, sizeof(*fields));

    for (size_t i = 0; ancestry && i < event->ancestry_count; i++) {
        const struct event_process *process = take_process(in);

        if (process)
            ancestry[i] = *process;
        else
            reject(in);
    }
    for (size_t i = 0; fields && i < event->field_count; i++) {
        take_struct(in, &fields[i], MEMBERS(field), FORMAT_1_FIELD);
        if (fields[i].kind < FIELD_NUMBER || fields[i].kind > FIELD_LIST)
            reject(in);
    }
    event->ancestry = ancestry;
    event->fields = fields;
}

static inline void take_event_member(struct input *in, struct event *event, struct member member)
{
    if (member.kind == MEMBER_PROCESS)
        *(process_ref *)member_in(event, member) = take_process(in);
    else
        take_value(in, event, member);
}

static void take_changes(struct input *in, struct event *event)
{
    const struct member *member;
    enum wire_type wire;

    while (take_tag(in, MEMBERS(event), &member, &wire)) {
        if (member)
            take_event_member(in, event, *member);
        else if (wire == WIRE_PROCESS)
            take_process(in); /* a later member may refer to it */
        else
            skip_value(in, wire);
    }
}

/* A number with a bit for each changed member takes the place of the tags. */
static void take_format_1_changes(struct input *in, struct event *event)
{
    uint64_t changes = take_number(in);

    if (changes >> FORMAT_1_EVENT)
        reject(in);
    for (; changes && !in->bad; changes &= changes - 1)
        take_event_member(in, event, event_members[1 + __builtin_ctzll(changes)]);
}

/* On entry, `event` holds the previous event. */
static void take_event(struct input *in, struct event *event)
{
    event->time += take_difference(in);
    event->sequence += take_difference(in);
    if (in->tagged)
        take_changes(in, event);
    else
        take_format_1_changes(in, event);
    take_lists(in, event);
    if (event->type == EVENT_NONE || event->type >= EVENT_TYPE_COUNT ||
        event->related_type >= EVENT_TYPE_COUNT)
        reject(in);
}

int decode_raw_part(struct decoded *out, const struct part_entry *entry, struct text raw)
{
    struct event_session *session = own(out, 1, sizeof(*session));
    struct input in = {.rest = raw, .tagged = entry->tagged, .out = out};
    struct decoded_event next = {.event.session = session};

    if (out->count + entry->count > out->capacity) {
        out->capacity = MAX_OF(out->count + entry->count, out->capacity + out->capacity / 2);
        out->events = xreallocarray(out->events, out->capacity, sizeof(*out->events));
    }
    session->id = entry->session;
    session->host = entry->host;
    memcpy(session->ancestors, entry->ancestors, sizeof(session->ancestors));
    take_struct(&in, session, MEMBERS(session), FORMAT_1_SESSION);
    if (entry->tagged || entry->workload)
        take_struct(&in, &session->workload, MEMBERS(workload), FORMAT_1_WORKLOAD);
    for (size_t i = 0; i < entry->count && !in.bad; i++) {
        take_event(&in, &next.event);
        next.order = MAX_OF(next.order, next.event.time);
        out->events[out->count + i] = next;
    }
    free(in.processes);
    if (in.bad || in.rest.size)
        return -EBADMSG;
    out->count += entry->count;
    out->parts++;
    return 0;
}

int decode_part(struct decoded *out, const struct part_entry *entry, struct text stored)
{
    char *raw = own(out, 1, entry->raw_size + 1);

    if (!out->decompressor && !(out->decompressor = ZSTD_createDCtx()))
        return -ENOMEM;
    if (ZSTD_decompressDCtx(out->decompressor, raw, entry->raw_size, stored.data, stored.size) !=
        entry->raw_size)
        return -EBADMSG;
    return decode_raw_part(out, entry, (struct text){raw, entry->raw_size});
}

static int compare_order(const void *left, const void *right)
{
    const struct decoded_event *a = left, *b = right;

    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    if (a->event.session->id != b->event.session->id)
        return a->event.session->id < b->event.session->id ? -1 : 1;
    return (a->event.sequence > b->event.sequence) - (a->event.sequence < b->event.sequence);
}

void decoded_merge(struct decoded *decoded)
{
    if (decoded->parts > 1 && decoded->count)
        qsort(decoded->events, decoded->count, sizeof(*decoded->events), compare_order);
}

void decoded_clear(struct decoded *decoded)
{
    for (size_t i = 0; i < decoded->owned_count; i++)
        free(decoded->owned[i]);
    free(take_ptr(decoded->owned));
    decoded->owned_count = decoded->count = decoded->items = decoded->parts = 0;
}

void decoded_free(struct decoded *decoded)
{
    decoded_clear(decoded);
    free(decoded->events);
    ZSTD_freeDCtx(decoded->decompressor);
    *decoded = (struct decoded){0};
}
