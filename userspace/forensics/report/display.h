/* Numbers, times and recorded text as people read them. All of it is safe on a terminal. */
#pragma once

#include "base/mem.h"
#include "base/strings.h"
#include "event/event.h"
#include "event/names.h"

#define DISPLAY_WIDTH 100 /* columns of a line */
#define FORMAT_SIZE 80

/* Each of these returns `out`. The macros below supply it. */
char *format_count(char out[FORMAT_SIZE], uint64_t number, const char *noun);
char *format_date(char out[FORMAT_SIZE], uint64_t time);
char *format_clock(char out[FORMAT_SIZE], uint64_t time, bool day);
char *format_duration(char out[FORMAT_SIZE], uint64_t nanoseconds);
char *format_event_id(char out[FORMAT_SIZE], uint64_t session, uint64_t sequence);

/* These strings last until the end of the enclosing block. */
#define FORMAT_ROOM ((char[FORMAT_SIZE]){0})
#define FORMAT_NUMBER(n) format_count(FORMAT_ROOM, n, NULL)          /* 1,204 */
#define FORMAT_COUNT(n, noun) format_count(FORMAT_ROOM, n, noun)     /* 1 event, 2 events */
#define FORMAT_TIME(time) time_format(time, FORMAT_ROOM)             /* RFC 3339 */
#define FORMAT_DATE(time) format_date(FORMAT_ROOM, time)             /* 2026-03-01 14:00:05 UTC */
#define FORMAT_CLOCK(time, day) format_clock(FORMAT_ROOM, time, day) /* [03-01 ]14:00:05 */
#define FORMAT_DURATION(ns) format_duration(FORMAT_ROOM, ns)         /* 40 ms, 3 h 5 min */
#define FORMAT_ADDRESS(address) address_format(address, FORMAT_ROOM)
#define FORMAT_SESSION(id) session_id_format(id, FORMAT_ROOM)
#define FORMAT_EVENT_ID(session, sequence) format_event_id(FORMAT_ROOM, session, sequence)

/* Returns a NUL-terminated copy, for free(). */
static inline char *text_dup(struct text text)
{
    return xmemdup(text.size ? text.data : "", text.size);
}

static inline bool path_is_within(const char *path, const char *folder)
{
    return folder && starts_with(path, folder) && strchr("/", path[strlen(folder)]);
}

static inline struct text buf_contents(const struct buf *buf)
{
    return (struct text){buf->data, buf->size};
}

/* Whether the event has that field with that value. */
static inline bool field_says(const struct event *event, enum field_id id, const char *word)
{
    return text_equal(event_field_text(event, id), text_of(word));
}

static inline struct text process_name(const struct event *event)
{
    return event->process ? event->process->name : text_of(NULL);
}

static inline void display_text(struct buf *out, struct text text)
{
    text_escape(out, text.data, text.size);
}

/* Appends `before` and the text, unless the text is empty. */
void display_optional(struct buf *out, const char *before, struct text text);
/* Appends `before` and "tool call ID (argv-match)", if the event belongs to a call. */
void display_tool_call(struct buf *out, const char *before, const struct event *event);
/* Appends the heading of a list, with its length or "none recorded". */
void display_heading(struct buf *out, const char *heading, size_t count);
/* Cuts what was appended from `start` on to about `most` bytes, and marks the cut. */
void display_truncate(struct buf *out, size_t start, size_t most);
/* Appends `lead` and a sentence, wrapped so that every line starts in the same column. */
void display_paragraph(struct buf *out, const char *lead, const char *sentence);
void display_paragraphs(struct buf *out, const char *lead, const struct strings *sentences);
/* Appends a member of a JSON object, which is null if the text is empty. */
void display_json_text(struct buf *out, const char *key, struct text text);
/* Appends the sentences as a member of a JSON object. */
void display_json_list(struct buf *out, const char *key, const struct strings *strings);
__attribute__((format(printf, 2, 3))) void sentences_add(struct strings *sentences,
                                                         const char *format, ...);
