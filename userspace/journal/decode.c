#include "journal/decode.h"

#include "journal/members.h"

/* A read past the end, or a value out of range, sets `bad`; every later read gives zero. */
struct input {
    struct text rest;
    bool bad;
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

static inline void take_member(struct input *in, void *object, struct member member)
{
    void *at = (char *)object + member.offset;

    if (member.kind == MEMBER_NUMBER) {
        uint64_t number = take_number(in);

        memcpy(at, &number, member.size);
    } else if (member.kind == MEMBER_TEXT) {
        *(struct text *)at = take_text(in);
    } else {
        struct text bytes = take_text(in);

        if (bytes.size == member.size)
            memcpy(at, bytes.data, bytes.size);
        else
            reject(in);
    }
}

static void take_members(struct input *in, void *object, const struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        take_member(in, object, members[i]);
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
#pragma GCC unroll 16
    for (size_t i = 0; i < ARRAY_SIZE(process_members); i++)
        take_member(in, process, process_members[i]);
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
        take_members(in, &fields[i], field_members, ARRAY_SIZE(field_members));
        if (fields[i].kind < FIELD_NUMBER || fields[i].kind > FIELD_LIST)
            reject(in);
    }
    event->ancestry = ancestry;
    event->fields = fields;
}

static bool is_bool(const bool *value)
{
    return *(const uint8_t *)value <= 1;
}

/* `event` holds the one before. */
static void take_event(struct input *in, struct event *event)
{
    uint64_t changes;

    event->time += take_difference(in);
    event->sequence += take_difference(in);
    changes = take_number(in);
    if (changes >> ARRAY_SIZE(event_members))
        reject(in);
    for (; changes && !in->bad; changes &= changes - 1) {
        struct member member = event_members[__builtin_ctzll(changes)];

        if (member.kind == MEMBER_PROCESS)
            *(const struct event_process **)((char *)event + member.offset) = take_process(in);
        else
            take_member(in, event, member);
    }
    take_lists(in, event);
    if (event->type < EVENT_EXEC || event->type > EVENT_TYPE_LAST ||
        event->related_type > EVENT_TYPE_LAST || !is_bool(&event->target_cut) ||
        !is_bool(&event->second_cut) || !is_bool(&event->update))
        reject(in);
}

int decode_raw_part(struct decoded *out, const struct part_entry *entry, struct text raw)
{
    struct event_session *session = own(out, 1, sizeof(*session));
    struct input in = {.rest = raw, .out = out};
    struct decoded_event next = {.event.session = session};

    if (out->count + entry->count > out->capacity) {
        out->capacity = MAX_OF(out->count + entry->count, out->capacity + out->capacity / 2);
        out->events = xreallocarray(out->events, out->capacity, sizeof(*out->events));
    }
    session->id = entry->session;
    session->host = entry->host;
    memcpy(session->ancestors, entry->ancestors, sizeof(session->ancestors));
    take_members(&in, session, session_members, ARRAY_SIZE(session_members));
    for (size_t i = 0; entry->workload && i < WORKLOAD_MEMBERS; i++)
        *workload_member(&session->workload, i) = take_text(&in);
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
