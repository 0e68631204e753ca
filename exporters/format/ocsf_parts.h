/* What the OCSF encoder and decoder share. */
#pragma once

#include <stddef.h>

#include "event/fields.h"
#include "event/names.h"
#include "exporters/format/fragments.h"

enum {
    CLASS_FILE = 1001,
    CLASS_PROCESS = 1007,
    CLASS_FINDING = 2004,
    CLASS_NETWORK = 4001,
    CLASS_DNS = 4003,
    CLASS_LIFECYCLE = 6002,
    CLASS_API = 6003,
    CLASS_ERROR = 6008,
};

/* By enum pk_outcome. */
static const struct {
    uint8_t action, disposition;
} ocsf_outcomes[] = {
    [PK_RECORDED] = {3, 17},   [PK_EXCEPTED] = {1, 1}, [PK_ALERTED] = {3, 19},
    [PK_WOULD_DENY] = {3, 15}, [PK_DENIED] = {2, 2},
};

/* By the number of a bit of enum event_process_flag. */
static const char *const ocsf_process_flags[] = {"args_cut", "args_unknown", "path_cut"};

/* The members that stand under unmapped.picket when the event's class has no place for them. */
struct leftover {
    const char *name;
    uint16_t offset;
    uint8_t size;
    enum {
        LEFT_NUMBER,
        LEFT_BOOL,
        LEFT_TEXT,
        LEFT_WORD,  /* or its digits as a string, if it has no word */
        LEFT_WORDS, /* a list, one for each bit */
    } kind;
    enum vocabulary vocabulary;
};

#define LEFTOVER(name, kind, vocabulary)                                                           \
    {#name, offsetof(struct event, name), sizeof(((struct event *)0)->name), kind, vocabulary}

static const struct leftover ocsf_leftovers[] = {
    LEFTOVER(related_type, LEFT_WORD, WORDS_TYPE),
    LEFTOVER(access, LEFT_WORDS, WORDS_ACCESS),
    LEFTOVER(flags, LEFT_WORDS, WORDS_FLAG),
    LEFTOVER(target, LEFT_TEXT, 0),
    LEFTOVER(second, LEFT_TEXT, 0),
    LEFTOVER(target_cut, LEFT_BOOL, 0),
    LEFTOVER(second_cut, LEFT_BOOL, 0),
    LEFTOVER(port, LEFT_NUMBER, 0),
    LEFTOVER(query_type, LEFT_WORD, WORDS_QUERY_TYPE),
    LEFTOVER(mode, LEFT_NUMBER, 0),
    LEFTOVER(protocol, LEFT_WORD, WORDS_PROTOCOL),
    LEFTOVER(status, LEFT_NUMBER, 0),
    LEFTOVER(target_pid, LEFT_NUMBER, 0),
    LEFTOVER(related, LEFT_NUMBER, 0),
    LEFTOVER(update, LEFT_BOOL, 0),
};

static inline enum vocabulary op_vocabulary(const struct event *event)
{
    if (event->type == EVENT_TOOL_CALL)
        return WORDS_CALL_PHASE;
    return event_subject(event) == EVENT_FILE ? WORDS_FILE_OP : WORDS_OPERATION;
}

/* Opens the object and writes its members; the caller closes it. */
void ocsf_begin_process(struct buf *out, struct fragments *known, const char *key,
                        const struct event_session *session, const struct event_process *process);
/* The event's process, with its parent and ancestry. */
void ocsf_put_process(struct buf *out, struct fragments *known, const char *key,
                      const struct event *event);
void ocsf_put_file(struct buf *out, const char *key, struct text path, uint16_t mode);
void ocsf_put_container(struct buf *out, const struct workload *workload);
void ocsf_put_unit_and_pod(struct buf *out, const struct workload *workload);
/* `rest` is the event without the members that have been written. */
void ocsf_put_unmapped(struct buf *out, const struct event *rest);
