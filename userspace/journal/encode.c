#include "journal/encode.h"

#include "base/clock.h"

enum {
    BLOCK_RAW_TARGET = 1 << 20,
    COMPRESSION_LEVEL = 3,
    /* So large a block compresses well anyway, and the collector has little time. */
    FLOOD_EVENTS = 512,
    FLOOD_COMPRESSION_LEVEL = 1,
    /* Retention keeps whole parts, so only this many routine events share one with others. */
    MIXED_ROUTINE_MAX = 32,
};

struct known_process {
    size_t index;
    struct event_process given;                /* its texts are the caller's, and may be gone */
    size_t texts[ARRAY_SIZE(process_members)]; /* where in `raw` each one's bytes are */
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

static uint64_t number_of(const void *object, struct member member)
{
    const void *at = (const char *)object + member.offset;

    switch (member.size) {
    case 1:
        return *(const uint8_t *)at;
    case 2:
        return *(const uint16_t *)at;
    case 4:
        return *(const uint32_t *)at;
    default:
        return *(const uint64_t *)at;
    }
}

static struct text bytes_of(const void *object, struct member member)
{
    const void *at = (const char *)object + member.offset;

    return member.kind == MEMBER_TEXT ? *(const struct text *)at : (struct text){at, member.size};
}

static inline void put_members(struct buf *out, const void *object, const struct member *members,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (members[i].kind == MEMBER_TEXT)
            put_text(out, bytes_of(object, members[i]));
        else
            put_number(out, number_of(object, members[i]));
    }
}

static uint64_t process_key(const struct event_process *process)
{
    return (process->start * 31 + process->image) * 0x9e3779b97f4a7c15ULL + process->pid;
}

static inline bool is_fixed_by_image(struct member member)
{
    return member.offset == offsetof(struct event_process, path) ||
           member.offset == offsetof(struct event_process, cwd) ||
           member.offset == offsetof(struct event_process, args);
}

/* What an image fixes can be long. It is not read again if it is shown at the same address. */
static bool is_same_process(const struct part_builder *part, const struct known_process *known,
                            const struct event_process *process)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < ARRAY_SIZE(process_members); i++) {
        struct member member = process_members[i];
        struct text now, then;

        if (member.kind == MEMBER_NUMBER) {
            if (number_of(process, member) != number_of(&known->given, member))
                return false;
            continue;
        }
        now = bytes_of(process, member);
        then = bytes_of(&known->given, member);
        if (now.size != then.size)
            return false;
        if (process->image && now.data == then.data && is_fixed_by_image(member))
            continue;
        if (!text_equal(now, (struct text){part->raw.data + known->texts[i], now.size}))
            return false;
    }
    return true;
}

/* 0 for none, UINT64_MAX for one that the part lacks, else its index plus one. */
static uint64_t find_process(const struct part_builder *part, const struct event_process *process)
{
    const struct known_process *known;

    if (!process)
        return 0;
    known = table_get(&part->processes, process_key(process));
    return known && is_same_process(part, known, process) ? known->index + 1 : UINT64_MAX;
}

/* Gives what find_process() now would. */
static uint64_t put_process(struct part_builder *part, const struct event_process *process)
{
    uint64_t found = find_process(part, process);
    struct known_process known;

    if (found != UINT64_MAX) {
        put_number(&part->raw, found ? PROCESS_KNOWN + part->process_count - found : PROCESS_NONE);
        return found;
    }
    put_number(&part->raw, PROCESS_NEW);
    known = (struct known_process){.index = part->process_count++, .given = *process};
#pragma GCC unroll 16
    for (size_t i = 0; i < ARRAY_SIZE(process_members); i++) {
        put_members(&part->raw, process, &process_members[i], 1);
        if (process_members[i].kind == MEMBER_TEXT)
            known.texts[i] = part->raw.size - bytes_of(process, process_members[i]).size;
    }
    free(table_put(&part->processes, process_key(process), xmemdup(&known, sizeof(known))));
    return part->process_count;
}

static const struct event_process *process_of(const struct event *event, struct member member)
{
    return *(const struct event_process *const *)((const char *)event + member.offset);
}

static inline bool has_changed(const struct part_builder *part, const struct event *event, size_t i)
{
    static const union pk_address no_address;
    struct member member = event_members[i];
    struct text last = {part->raw.data + part->last[i].value, part->last[i].size};

    if (member.kind == MEMBER_ADDRESS && !last.size)
        last = (struct text){(const char *)&no_address, sizeof(no_address)};
    return !text_equal(bytes_of(event, member), last);
}

static uint64_t changes_of(const struct part_builder *part, const struct event *event, bool alike)
{
    uint64_t changes = 0;

#pragma GCC unroll 64
    for (size_t i = 0; i < ARRAY_SIZE(event_members); i++) {
        struct member member = event_members[i];
        bool changed;

        if (member.kind == MEMBER_NUMBER)
            changed = number_of(event, member) != part->last[i].value;
        else if (member.kind == MEMBER_PROCESS)
            changed =
                !alike && find_process(part, process_of(event, member)) != part->last[i].value;
        else
            changed = has_changed(part, event, i);
        changes |= (uint64_t)changed << i;
    }
    return changes;
}

static void put_member(struct part_builder *part, const struct event *event, size_t i)
{
    struct member member = event_members[i];

    if (member.kind == MEMBER_NUMBER) {
        part->last[i].value = number_of(event, member);
        put_number(&part->raw, part->last[i].value);
    } else if (member.kind == MEMBER_PROCESS) {
        part->last[i].value = put_process(part, process_of(event, member));
    } else {
        put_text(&part->raw, bytes_of(event, member));
        part->last[i].size = bytes_of(event, member).size;
        part->last[i].value = part->raw.size - part->last[i].size;
    }
}

static void put_event(struct part_builder *part, const struct event *event, bool alike)
{
    uint64_t changes = changes_of(part, event, alike);

    put_difference(&part->raw, event->time - part->time);
    put_difference(&part->raw, event->sequence - part->sequence);
    put_number(&part->raw, changes);
    for (; changes; changes &= changes - 1)
        put_member(part, event, (size_t)__builtin_ctzll(changes));
    for (size_t i = 0; i < event->ancestry_count; i++)
        put_process(part, &event->ancestry[i]);
    for (size_t i = 0; i < event->field_count; i++)
        put_members(&part->raw, &event->fields[i], field_members, ARRAY_SIZE(field_members));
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
    part->entry.first = event->sequence;
    memcpy(part->entry.ancestors, session->ancestors, sizeof(session->ancestors));
    put_members(&part->raw, session, session_members, ARRAY_SIZE(session_members));
    part->entry.workload = !workload_is_empty(&session->workload);
    for (size_t i = 0; part->entry.workload && i < WORKLOAD_MEMBERS; i++)
        put_text(&part->raw, *workload_member(&session->workload, i));
    builder->raw_size += part->raw.size;
    table_put(&builder->by_session, session->id, part);
    *ARRAY_PUSH(builder->parts, builder->part_count) = part;
    return part;
}

/* The most that an event adds to the items of a block. */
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

static void add_to_part(struct block_builder *builder, struct part_builder *part,
                        const struct event *event, bool alike)
{
    size_t before = part->raw.size;

    put_event(part, event, alike);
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
    builder->last_part = part;
}

void block_builder_add(struct block_builder *builder, const struct event *event)
{
    struct part_builder *part = table_get(&builder->by_session, event->session->id);

    add_to_part(builder, part ? part : start_part(builder, event), event, false);
}

bool block_builder_add_alike(struct block_builder *builder, const struct event *event)
{
    if (!builder->last_part || is_full_for(builder, event) || !may_join(builder->last_part, event))
        return false;
    add_to_part(builder, builder->last_part, event, true);
    return true;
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

        table_free_values(&part->processes);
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
