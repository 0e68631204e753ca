#include "journal/encode.h"

#include "base/clock.h"

enum {
    BLOCK_RAW_TARGET = 1 << 20,
    COMPRESSION_LEVEL = 3,
    /* A block with this many events compresses well at any level, and the collector is busy. */
    FLOOD_EVENTS = 512,
    FLOOD_COMPRESSION_LEVEL = 1,
    /*
     * Retention keeps or drops whole parts, so this limits the routine events that can share a part
     * with events of a higher rank.
     */
    MIXED_ROUTINE_MAX = 32,
};

struct known_process {
    size_t index; /* from 1 */
    struct event_process *copy;
};

static inline void put_number(struct buf *out, uint64_t number)
{
    char *at = buf_reserve(out, 10);

    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    out->size = (size_t)(at - out->data);
}

static void put_difference(struct buf *out, uint64_t difference)
{
    put_number(out, difference << 1 ^ (0 - (difference >> 63)));
}

static void put_text(struct buf *out, struct text text)
{
    put_number(out, text.size);
    buf_append(out, text.data, text.size);
}

static inline void put_tag(struct buf *out, size_t id, enum wire_type wire)
{
    put_number(out, id << WIRE_BITS | wire);
}

static inline bool is_bytes(struct member member)
{
    return member.kind == MEMBER_TEXT || member.kind == MEMBER_ADDRESS;
}

static void put_member(struct buf *out, const void *object, const struct member *members, size_t id)
{
    put_tag(out, id, is_bytes(members[id]) ? WIRE_BYTES : WIRE_NUMBER);
    if (is_bytes(members[id]))
        put_text(out, member_bytes(object, members[id]));
    else
        put_number(out, member_number(object, members[id]));
}

static void put_struct(struct buf *out, const void *object, const struct member *members,
                       size_t count)
{
    for (size_t id = 1; id < count; id++) {
        if (member_is_set(object, members[id]))
            put_member(out, object, members, id);
    }
    put_number(out, 0);
}

static uint64_t process_key(const struct event_process *process)
{
    return (process->start * 31 + process->exec_id) * 0x9e3779b97f4a7c15ULL + process->pid;
}

static void free_known(struct known_process *known)
{
    if (known)
        free(known->copy);
    free(known);
}

/* Returns the process's index in the part, 0 for no process, or UINT64_MAX for a new one. */
static uint64_t find_process(const struct part_builder *part, const struct event_process *process)
{
    const struct known_process *known;

    if (!process)
        return 0;
    known = table_get(&part->processes, process_key(process));
    return known && process_equal(known->copy, process) ? known->index : UINT64_MAX;
}

/* Returns its index, as find_process() would afterwards. */
static uint64_t put_process(struct part_builder *part, const struct event_process *process)
{
    uint64_t found = find_process(part, process);
    struct known_process known;

    if (found != UINT64_MAX) {
        put_number(&part->raw, found ? PROCESS_KNOWN + part->process_count - found : PROCESS_NONE);
        return found;
    }
    put_number(&part->raw, PROCESS_NEW);
    put_struct(&part->raw, process, MEMBERS(process));
    known = (struct known_process){++part->process_count, event_process_copy(process)};
    free_known(table_put(&part->processes, process_key(process), xmemdup(&known, sizeof(known))));
    return known.index;
}

static inline void put_if_changed(struct part_builder *part, const struct event *event, size_t id)
{
    const struct member member = event_members[id];
    __typeof__(*part->last) *last = &part->last[id];

    if (member.kind == MEMBER_PROCESS) {
        process_ref process = *(process_ref *)member_in(event, member);

        if (find_process(part, process) == last->value)
            return;
        put_tag(&part->raw, id, WIRE_PROCESS);
        last->value = put_process(part, process);
    } else if (is_bytes(member)) {
        struct text bytes = member_bytes(event, member);

        if (last->size ? text_equal(bytes, (struct text){part->raw.data + last->value, last->size})
                       : !member_is_set(event, member))
            return;
        put_member(&part->raw, event, event_members, id);
        last->size = bytes.size;
        last->value = part->raw.size - bytes.size;
    } else if (member.kind != MEMBER_UNUSED && member_number(event, member) != last->value) {
        put_member(&part->raw, event, event_members, id);
        last->value = member_number(event, member);
    }
}

static void put_event(struct part_builder *part, const struct event *event)
{
    put_difference(&part->raw, event->time - part->time);
    put_difference(&part->raw, event->sequence - part->sequence);
#pragma GCC unroll 64
    for (size_t id = 1; id < ARRAY_SIZE(event_members); id++)
        put_if_changed(part, event, id);
    put_number(&part->raw, 0);
    for (size_t i = 0; i < event->ancestry_count; i++)
        put_process(part, &event->ancestry[i]);
    for (size_t i = 0; i < event->field_count; i++)
        put_struct(&part->raw, &event->fields[i], MEMBERS(field));
    part->time = event->time;
    part->sequence = event->sequence;
}

static struct part_builder *start_part(struct block_builder *builder, const struct event *event)
{
    const struct event_session *session = event->session;
    struct part_builder *part = xcalloc(1, sizeof(*part));

    part->session = event_session_copy(session);
    part->entry.session = session->id;
    part->entry.host = session->host;
    part->entry.tagged = true;
    part->entry.first = event->sequence;
    memcpy(part->entry.ancestors, session->ancestors, sizeof(session->ancestors));
    put_struct(&part->raw, session, MEMBERS(session));
    put_struct(&part->raw, &session->workload, MEMBERS(workload));
    builder->raw_size += part->raw.size;
    table_put(&builder->by_session, session->id, part);
    *ARRAY_PUSH(builder->parts, builder->part_count) = part;
    return part;
}

/* Returns an upper bound on what the event adds towards BLOCK_ITEMS_MAX. */
static size_t items_of(const struct event *event)
{
    return 2 + 2 * event->ancestry_count + event->field_count;
}

static bool is_full_for(const struct block_builder *builder, const struct event *event)
{
    return builder->events >= BLOCK_EVENTS_MAX || builder->raw_size >= BLOCK_RAW_TARGET ||
           builder->items + items_of(event) > BLOCK_ITEMS_MAX;
}

static inline bool may_join(const struct part_builder *part, const struct event *event)
{
    return part->routine < MIXED_ROUTINE_MAX ||
           (part->routine == part->entry.count && event_rank(event) == RANK_ROUTINE);
}

bool block_builder_has_room(const struct block_builder *builder, const struct event *event)
{
    const struct part_builder *part = table_get(&builder->by_session, event->session->id);

    if (!builder->events)
        return true;
    if (part ? !session_equal(part->session, event->session) || !may_join(part, event)
             : builder->part_count == BLOCK_PARTS_MAX)
        return false;
    return !is_full_for(builder, event);
}

void block_builder_add(struct block_builder *builder, const struct event *event)
{
    struct part_builder *part =
        table_get(&builder->by_session, event->session->id) ?: start_part(builder, event);
    size_t before = part->raw.size;

    put_event(part, event);
    part->weight += event->type == EVENT_LOSS ? event->count : 1;
    part->routine += event_rank(event) == RANK_ROUTINE;
    part->entry.count++;
    part->entry.last = event->sequence;
    part->entry.denial |= event->outcome >= PK_ALERTED;
    part->entry.types |= 1U << event->type;
    part->entry.severity = MAX_OF(part->entry.severity, event->severity);

    builder->earliest = builder->events ? MIN_OF(builder->earliest, event->time) : event->time;
    builder->latest = builder->events ? MAX_OF(builder->latest, event->time) : event->time;
    builder->raw_size += part->raw.size - before;
    builder->items += items_of(event);
    builder->events++;
}

static int compress_part(struct block_builder *builder, struct part_builder *part, struct buf *out)
{
    size_t room = ZSTD_compressBound(part->raw.size);
    char *stored = buf_reserve(out, room);
    size_t size = ZSTD_compressCCtx(
        builder->compressor, stored, room, part->raw.data, part->raw.size,
        builder->events < FLOOD_EVENTS ? COMPRESSION_LEVEL : FLOOD_COMPRESSION_LEVEL);

    if (ZSTD_isError(size))
        return -ENOMEM;
    out->size += size;
    part->entry.raw_size = (uint32_t)part->raw.size;
    part->entry.stored_size = (uint32_t)size;
    sha256(stored, size, part->entry.hash);
    return 0;
}

int block_builder_finish(struct block_builder *builder, const struct journal_position *position,
                         struct buf *out)
{
    struct block_header header = {
        .part_count = (uint32_t)builder->part_count,
        .number = position->block,
        .events = position->events,
        .written = clock_ns(CLOCK_REALTIME),
        .earliest = builder->earliest,
        .latest = builder->latest,
    };
    size_t start = out->size;

    if (builder->raw_size > BLOCK_RAW_MAX || builder->items > BLOCK_ITEMS_MAX)
        return -EMSGSIZE;
    if (!builder->compressor && !(builder->compressor = ZSTD_createCCtx()))
        return -ENOMEM;
    memcpy(header.magic, BLOCK_MAGIC, sizeof(header.magic));
    memcpy(header.previous, position->previous, HASH_SIZE);
    buf_append(out, &header, sizeof(header));
    buf_reserve(out, builder->part_count * sizeof(struct part_entry));
    out->size += builder->part_count * sizeof(struct part_entry);
    for (size_t i = 0; i < builder->part_count; i++) {
        int r = compress_part(builder, builder->parts[i], out);

        if (r < 0)
            return r;
        memcpy(out->data + start + sizeof(header) + i * sizeof(struct part_entry),
               &builder->parts[i]->entry, sizeof(struct part_entry));
    }
    block_hash(out->data + start, header.part_count,
               (uint8_t *)out->data + start + offsetof(struct block_header, hash));
    return 0;
}

void block_builder_clear(struct block_builder *builder)
{
    for (size_t i = 0; i < builder->part_count; i++) {
        struct part_builder *part = builder->parts[i];
        const struct table_entry *entry;

        for (size_t at = 0; (entry = table_next(&part->processes, &at));)
            free_known(entry->value);
        table_free(&part->processes);
        buf_free(&part->raw);
        free(part->session);
        free(part);
    }
    free(builder->parts);
    table_free(&builder->by_session);
    *builder = (struct block_builder){.compressor = builder->compressor};
}

void block_builder_free(struct block_builder *builder)
{
    block_builder_clear(builder);
    ZSTD_freeCCtx(take_ptr(builder->compressor));
}
