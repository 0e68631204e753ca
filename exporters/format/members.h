/* JSON members that read the same in every format, so that events can be joined across formats. */
#pragma once

#include "base/json.h"
#include "event/members.h"

/* Opens an object, which end_optional() removes again if it stays empty. */
static inline size_t begin_optional(struct buf *out, const char *key)
{
    size_t before = out->size;

    json_begin(out, key);
    return before;
}

static inline void end_optional(struct buf *out, size_t before)
{
    if (out->data[out->size - 1] == '{')
        out->size = before;
    else
        json_end(out);
}

/* For ids and keywords, which are strings even where they are numbers. */
void put_digits_as_text(struct buf *out, const char *key, uint64_t number);
/* A number that has no word is still written as a string, since an index gives a key one type. */
void put_keyword(struct buf *out, const char *key, enum vocabulary vocabulary, uint32_t number);
/* Writes nothing for a process with no login. */
void put_login_uid(struct buf *out, const char *key, const struct event_process *process);
/* "BOOT:PID:START" */
void put_process_uid(struct buf *out, const char *key, const struct event_session *session,
                     const struct event_process *process);
/* "BOOT:SESSION:NUMBER". A finding's id is its first event's, followed by ":RULE". */
void put_event_id(struct buf *out, const char *key, const struct event_session *session,
                  uint64_t sequence);
void put_finding_id(struct buf *out, const char *key, const struct event *finding);
/* Joins the arguments by spaces, unquoted, as detection rules expect. Writes nothing for none. */
void put_command_line(struct buf *out, const char *key, struct text args);
/* Writes nothing for a session with no parent. */
void put_parent_sessions(struct buf *out, const char *key, const struct event_session *session);
/* An exit's status as a shell shows it: 128 plus the signal's number for a death by signal. */
void put_exit_code(struct buf *out, const struct event *event);

/* Whether the event's outcome is worth writing, even if it is only "recorded". */
static inline bool has_verdict(const struct event *event)
{
    return event->outcome || type_has(event->type, TRAIT_ACTION) || event->type == EVENT_FINDING ||
           event->flags & PK_FLAG_CLAIMED;
}

/* Writes the value of a member that is not a text. */
void put_value(struct buf *out, const void *object, const struct member *member);

/* The strings are literals, so the compiler reduces this to a test of the member, or to nothing. */
static inline __attribute__((always_inline)) void put_if_in(struct buf *out, const char *prefix,
                                                            const char *path, const void *object,
                                                            const struct member *member)
{
    const char *key = strrchr(path, '.') ? strrchr(path, '.') + 1 : path;

    if (!*key || (size_t)(key - path) != strlen(prefix) ||
        strncmp(path, prefix, strlen(prefix)) != 0 || !member_is_set(object, *member))
        return;
    json_key(out, key);
    if (member->kind == MEMBER_TEXT)
        json_quote(out, member_bytes(object, *member));
    else
        put_value(out, object, member);
}

#define PUT_ROW_ocsf(id, type, name, kind, ocsf, ecs)                                              \
    put_if_in(plain_out, plain_prefix, ocsf, plain_object, &plain_members[id]);
#define PUT_ROW_ecs(id, type, name, kind, ocsf, ecs)                                               \
    put_if_in(plain_out, plain_prefix, ecs, plain_object, &plain_members[id]);
#define ROWS_event EVENT_MEMBERS
#define ROWS_process PROCESS_MEMBERS
#define ROWS_session SESSION_MEMBERS
#define ROWS_workload WORKLOAD_TEXTS

/*
 * Writes the plain members of `object` whose path in `format` (ocsf or ecs) is `prefix` and one
 * more key. `of` names its table: event, process, session or workload.
 */
#define PUT_PLAIN(out, format, prefix, of, object)                                                 \
    do {                                                                                           \
        struct buf *plain_out = (out);                                                             \
        const char *const plain_prefix = (prefix);                                                 \
        const struct member *const plain_members = of##_members;                                   \
        const void *plain_object = (object);                                                       \
                                                                                                   \
        ROWS_##of(PUT_ROW_##format)                                                                \
    } while (0)

/* The same as an object of their own, which is left out if it would be empty. */
#define PUT_PLAIN_OBJECT(out, format, prefix, key, of, object)                                     \
    do {                                                                                           \
        size_t plain_before = begin_optional((out), key);                                          \
                                                                                                   \
        PUT_PLAIN((out), format, prefix key ".", of, (object));                                    \
        end_optional((out), plain_before);                                                         \
    } while (0)
