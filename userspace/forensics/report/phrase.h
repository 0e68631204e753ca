/* Numbers, times and recorded text as people read them. All of it is safe on a terminal. */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

#define PHRASE_WIDTH 100 /* columns of a line */

/* "1,204" */
void phrase_number(struct buf *out, uint64_t number);
/* "1 event", "2 events" */
void phrase_count(struct buf *out, uint64_t number, const char *noun);
/* "2026-03-01 14:00:05 UTC" */
void phrase_moment(struct buf *out, uint64_t time);
/* "40 ms", "8 s", "12 min", "3 h 5 min" */
void phrase_span(struct buf *out, uint64_t nanoseconds);
/* "s-7f3a09c41b2e:44", as `picket why` takes it. */
void phrase_event_id(struct buf *out, uint64_t session, uint64_t sequence);
/* "tool call ID (argv-match)" after `before`, if the event has one. */
void phrase_tool_call(struct buf *out, const char *before, const struct event *event);
/* The command of a start event. */
void phrase_launch(struct buf *out, const struct event *start);

static inline void phrase_text(struct buf *out, struct text text)
{
    text_escape(out, text.data, text.size);
}

/* `before` and the text, if there is any text. */
static inline void phrase_fact(struct buf *out, const char *before, struct text text)
{
    if (text.size)
        buf_puts(out, before);
    phrase_text(out, text);
}

/* "14:00:05", or with `day` "03-01 14:00:05". */
void phrase_clock(struct buf *out, uint64_t time, bool day);
/* Cuts what was appended from `start` on to about `most` bytes, and marks the cut. */
void phrase_clip(struct buf *out, size_t start, size_t most);
/* A sentence after `lead`, broken at spaces into lines that all start where it does. */
void phrase_paragraph(struct buf *out, const char *lead, const char *sentence);
/* Sentences as a member of a JSON object. */
void phrase_json_list(struct buf *out, const char *key, const struct strings *strings);
