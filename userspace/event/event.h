/* An event: what the journal stores and every sink and query reads. It borrows all it points to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/record.h"
#include "base/text.h"
#include "event/workload.h"

/* The numbers are stored in journals: add at the end. */
enum event_type {
    EVENT_NONE, /* only as a related_type */
    EVENT_EXEC,
    EVENT_EXIT,
    EVENT_FILE,
    EVENT_CONNECT,
    EVENT_LISTEN,
    EVENT_UNIX,
    EVENT_DNS,
    EVENT_OPERATION,
    EVENT_FINDING,
    EVENT_START,  /* of a session, or of a collector */
    EVENT_STOP,   /* likewise */
    EVENT_POLICY, /* a session's policy was replaced */
    EVENT_HEARTBEAT,
    EVENT_STATUS, /* frozen, thawed, killed, a limit reached, a protection lost */
    EVENT_LOSS,   /* the field gap.reason says why */
    EVENT_CHECKPOINT,
    EVENT_TOOL_CALL, /* `target` is the tool's name, and the field tool_call.id the call's */
    EVENT_PROXY,     /* `target` or else `address`, and `port`, as asked of a local proxy */
    EVENT_ATTEMPT,   /* a guarded name, as spelled, whose open or connect failed unjudged */
};

/* What all events of one session share. A collector's own events have one too, with `host` set. */
struct event_session {
    uint64_t id;                           /* shown as "s-" and 12 hex digits */
    uint64_t ancestors[PK_LAYERS_MAX - 1]; /* parent first, then zeros */
    uint32_t uid;                          /* its owner */
    bool host;
    struct text boot_id, hostname, machine_id;
    struct text agent; /* or empty */
    struct workload workload;
};

enum event_process_flag {
    PROCESS_ARGS_CUT = 1 << 0,
    PROCESS_ARGS_UNKNOWN = 1 << 1,
    PROCESS_PATH_CUT = 1 << 2,
};

struct event_process {
    uint64_t start; /* with the boot id and pid, its process.uid */
    uint64_t image; /* the exec that it runs: equal for equal path, args and cwd; or 0 */
    uint32_t pid, uid, euid, login_uid;
    uint32_t flags;
    struct text name, user, path, script, cwd, build_id;
    struct text args; /* each NUL-terminated; secrets already masked */
};

/*
 * A named value under `unmapped`, for the rarer events. Dots in the name nest objects. These names
 * are taken: rule, agent.name, agent.role, and all under picket.
 */
struct event_field {
    enum {
        FIELD_NUMBER = 1,
        FIELD_TEXT,
        FIELD_BOOL,
        FIELD_LIST, /* texts, each NUL-terminated */
    } kind;
    struct text name;
    uint64_t number;
    struct text text;
};

struct event {
    enum event_type type;
    const struct event_session *session;
    uint64_t sequence;
    uint64_t time;             /* nanoseconds since 1970 */
    uint8_t severity;          /* as OCSF numbers them; 0 counts as 1, informational */
    uint8_t outcome;           /* enum pk_outcome */
    uint8_t role;              /* enum pk_role, or 0 */
    uint16_t flags;            /* enum pk_record_flag */
    struct text rule, attacks; /* attacks: ATT&CK ids, each NUL-terminated */
    struct text policy_name, policy_hash;
    const struct event_process *process, *parent; /* either may be null */

    /* A path, socket or DNS name (dotted, odd bytes as \DDD); the new path or a tunnel's domain. */
    struct text target, second;
    bool target_cut, second_cut;
    union pk_address address;
    uint16_t port, query_type, mode;
    uint8_t protocol, access;
    uint32_t op;     /* enum pk_file_op, or enum pk_operation */
    uint32_t status; /* of an exit; an operation's argument */
    uint32_t target_pid;

    uint64_t count;               /* of a finding or a loss */
    uint64_t related;             /* a finding: the number of the first event behind it */
    enum event_type related_type; /* and that event's type, whose fields the finding repeats */
    const struct event_process *ancestry; /* a finding: from the grandparent up */
    size_t ancestry_count;
    bool update;         /* a finding that was sent before, with a new count */
    struct text message; /* a finding's title; a sentence for the rarer events */
    const struct event_field *fields;
    size_t field_count;
};

#define EVENT_TYPE_LAST EVENT_ATTEMPT

static inline struct event_field field_number(const char *name, uint64_t number)
{
    return (struct event_field){.kind = FIELD_NUMBER, .name = text_of(name), .number = number};
}

static inline struct event_field field_bool(const char *name, bool value)
{
    return (struct event_field){.kind = FIELD_BOOL, .name = text_of(name), .number = value};
}

static inline struct event_field field_text(const char *name, struct text text)
{
    return (struct event_field){.kind = FIELD_TEXT, .name = text_of(name), .text = text};
}

static inline struct event_field field_list(const char *name, struct text texts)
{
    return (struct event_field){.kind = FIELD_LIST, .name = text_of(name), .text = texts};
}

/* Null if it has none of that name. */
const struct event_field *event_field(const struct event *event, const char *name);
/* Empty, or 0, if it has none of that name. */
struct text event_field_text(const struct event *event, const char *name);
uint64_t event_field_number(const struct event *event, const char *name);

/* The type whose fields the event has: for a finding, that of the event behind it. */
static inline enum event_type event_subject(const struct event *event)
{
    return event->type == EVENT_FINDING ? event->related_type : event->type;
}

/* Only the proxy learns the address of a name that it is asked for. */
static inline bool event_lacks_address(const struct event *event)
{
    return event_subject(event) == EVENT_PROXY && event->target.size && !event->address.halves[0] &&
           !event->address.halves[1];
}

/* Whether it is the agent's use of its own login, which exposes nothing. */
bool event_is_own_login(const struct event *event);

/* Whether `session` is `id` or lies below it. */
bool session_within(const struct event_session *session, uint64_t id);
/* Its own id, or that of the outermost session above it. */
uint64_t session_outermost(const struct event_session *session);
bool session_equal(const struct event_session *a, const struct event_session *b);
bool process_equal(const struct event_process *a, const struct event_process *b);

/* Deep copies, each in one allocation for free(). */
struct event *event_copy(const struct event *event);
struct event_process *event_process_copy(const struct event_process *process);
struct event_session *event_session_copy(const struct event_session *session);
