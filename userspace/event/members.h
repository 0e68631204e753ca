/* The member tables of event/schema.h as arrays, for code that walks a struct. */
#pragma once

#include <stddef.h>

#include "base/mem.h"
#include "event/names.h"

enum member_kind {
    MEMBER_UNUSED, /* no member has this id */
    MEMBER_NUMBER, /* unsigned */
    MEMBER_WORD,   /* a number that JSON shows as a word of its vocabulary */
    MEMBER_BITS,   /* a number that JSON shows as a list, with a word for each bit */
    MEMBER_BOOL,
    MEMBER_TEXT,
    MEMBER_ADDRESS,
    MEMBER_PROCESS, /* only in an event */
};

/* The schema writes WORD(ROLE) for a MEMBER_WORD of WORDS_ROLE. */
#define MEMBER_WORD(words) MEMBER_WORD, .vocabulary = WORDS_##words
#define MEMBER_BITS(words) MEMBER_BITS, .vocabulary = WORDS_##words

struct member {
    uint16_t offset;
    uint8_t size, kind, vocabulary;
    const char *ocsf, *ecs;
};

#define MEMBER_OF(parent, id, type, name, of_kind, ocsf_path, ecs_path)                            \
    [id] = {offsetof(struct parent, name), sizeof(type), .kind = MEMBER_##of_kind,                 \
            .ocsf = (ocsf_path), .ecs = (ecs_path)},
#define OF_EVENT(...) MEMBER_OF(event, __VA_ARGS__)
#define OF_PROCESS(...) MEMBER_OF(event_process, __VA_ARGS__)
#define OF_SESSION(...) MEMBER_OF(event_session, __VA_ARGS__)
#define OF_WORKLOAD(...) MEMBER_OF(workload, __VA_ARGS__)
#define OF_FIELD(...) MEMBER_OF(event_field, __VA_ARGS__)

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

static inline void member_set_number(void *object, struct member member, uint64_t number)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes must come first");
    memcpy(member_in(object, member), &number, member.size);
}

/* Returns a text's contents. For any other kind, it returns the member's own bytes. */
static inline struct text member_bytes(const void *object, struct member member)
{
    const void *at = member_in(object, member);

    return member.kind == MEMBER_TEXT ? *(const struct text *)at : (struct text){at, member.size};
}

/* Whether it is other than zero, null or empty. */
static inline bool member_is_set(const void *object, struct member member)
{
    static const char zeros[sizeof(union pk_address)];
    struct text bytes = member_bytes(object, member);

    return member.kind == MEMBER_TEXT ? bytes.size : memcmp(bytes.data, zeros, bytes.size) != 0;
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
