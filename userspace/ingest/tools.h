/*
 * Attributes events to the tool calls that an agent's hooks announce. A hook names no pid, and it
 * runs inside the session, so what it says is only a claim and can do no more than add a tag.
 */
#pragma once

#include "detect/findings.h"
#include "ingest/records.h"

struct tool_tag {
    struct text id, conversation; /* the id is empty if there is no call */
    const char *method;
};

struct tools *tools_new(void);
/* This and the next two functions accept null for `tools`. */
void tools_free(struct tools *tools);

/* `args` are not redacted. `inherited` is the tag of what the process ran before. */
struct tool_tag tools_match_exec(struct tools *tools, const struct pk_record *record,
                                 struct text args, struct tool_tag inherited);
/* Adds the fields of `own` to the record's event or, if that is empty, of a call that matches. */
void tools_tag_event(const struct tools *tools, const struct pk_record *record,
                     const struct tool_tag *own, struct record_event *out);
/* Returns the tag of a stored event, and borrows from it. */
struct tool_tag tool_tag_of(const struct event *event);

/* Keeps a denial to tell the model of. Returns false if the same one is already waiting. */
bool tools_note_denial(struct tools *tools, const struct event *event, const char *state_option);

struct tool_request {
    struct text bytes; /* a list of enum hook_item */
    uint32_t pid;
    uint64_t now;                       /* CLOCK_BOOTTIME */
    uint64_t next_sequence;             /* of the session; it names a call that has no id */
    const struct detect_source *source; /* takes the call's event */
};

/* Appends the reply. Returns -EINVAL for a malformed request, and -EAGAIN past the rate limit. */
int tools_serve(struct tools *tools, const struct tool_request *request, struct buf *reply);
