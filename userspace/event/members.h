/* The member tables of event/schema.h as arrays, for code that walks a struct. */
#pragma once

#include <stddef.h>

#include "base/mem.h"
#include "event/event.h"

enum member_kind {
    MEMBER_UNUSED, /* no member has this id */
    MEMBER_NUMBER,
    MEMBER_BOOL,
    MEMBER_TEXT,
    MEMBER_ADDRESS,
    MEMBER_PROCESS,
};

/* These are numbers. JSON shows the first as a word, and the second as a word for each bit. */
#define MEMBER_WORD(vocabulary) MEMBER_NUMBER
#define MEMBER_BITS(vocabulary) MEMBER_NUMBER

struct member {
    uint16_t offset;
    uint8_t size, kind;
};

#define MEMBER_OF(parent, id, type, name, kind)                                                    \
    [id] = {offsetof(struct parent, name), sizeof(type), kind},
#define OF_EVENT(id, type, name, kind, ...) MEMBER_OF(event, id, type, name, MEMBER_##kind)
#define OF_PROCESS(id, type, name, kind, ...)                                                      \
    MEMBER_OF(event_process, id, type, name, MEMBER_##kind)
#define OF_SESSION(id, type, name, kind, ...)                                                      \
    MEMBER_OF(event_session, id, type, name, MEMBER_##kind)
#define OF_WORKLOAD(id, type, name, kind, ...) MEMBER_OF(workload, id, type, name, MEMBER_##kind)
#define OF_FIELD(id, type, name, kind, ...) MEMBER_OF(event_field, id, type, name, MEMBER_##kind)

/* Each is indexed by id, so -Woverride-init reports an id that is used twice. */
static const struct member event_members[] = {EVENT_MEMBERS(OF_EVENT)};
static const struct member process_members[] = {PROCESS_MEMBERS(OF_PROCESS)};
static const struct member session_members[] = {SESSION_MEMBERS(OF_SESSION)};
static const struct member workload_members[] = {WORKLOAD_TEXTS(OF_WORKLOAD)};
static const struct member field_members[] = {FIELD_MEMBERS(OF_FIELD)};

/* One of those arrays and its length, as two arguments. */
#define MEMBERS(of) of##_members, ARRAY_SIZE(of##_members)

static inline void *member_in(const void *object, struct member member)
{
    return (char *)object + member.offset;
}

/* For a number or a bool. */
static inline uint64_t member_number(const void *object, struct member member)
{
    const void *at = member_in(object, member);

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

/* A text's bytes, or those of any other member itself. */
static inline struct text member_bytes(const void *object, struct member member)
{
    const void *at = member_in(object, member);

    return member.kind == MEMBER_TEXT ? *(const struct text *)at : (struct text){at, member.size};
}

/* Not for events, since it would compare their processes by address. */
static inline bool members_equal(const void *a, const void *b, const struct member *members,
                                 size_t count)
{
#pragma GCC unroll 64
    for (size_t id = 1; id < count; id++) {
        if (!text_equal(member_bytes(a, members[id]), member_bytes(b, members[id])))
            return false;
    }
    return true;
}
