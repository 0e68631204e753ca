/* Members that read the same in every format, so that events can be joined across them. */
#pragma once

#include "base/json.h"
#include "base/list.h"
#include "event/event.h"
#include "event/names.h"

/* For ids and keywords, which are strings even where they are numbers. */
static inline void put_digits_as_text(struct buf *out, const char *key, uint64_t number)
{
    json_put_raw(out, key, "\"");
    json_digits(out, number);
    buf_putc(out, '"');
}

/* It is a string even for a number that has no word, since an index gives a member one type. */
static inline void put_keyword(struct buf *out, const char *key, enum vocabulary vocabulary,
                               uint32_t number)
{
    if (word_for(vocabulary, number))
        json_put_string(out, key, word_for(vocabulary, number));
    else
        put_digits_as_text(out, key, number);
}

/* Left out for a process with no login. */
static inline void put_login_uid(struct buf *out, const char *key,
                                 const struct event_process *process)
{
    if (process->login_uid != UINT32_MAX)
        json_put_number(out, key, process->login_uid);
}

/* "BOOT:PID:START" */
static inline void put_process_uid(struct buf *out, const char *key,
                                   const struct event_session *session,
                                   const struct event_process *process)
{
    json_put_raw(out, key, "\"");
    json_escape(out, session->boot_id);
    buf_putc(out, ':');
    json_digits(out, process->pid);
    buf_putc(out, ':');
    json_digits(out, process->start);
    buf_putc(out, '"');
}

/* Joined by spaces and unquoted, as detection rules expect. Left out if there are none. */
static inline void put_command_line(struct buf *out, const char *key, struct text args)
{
    struct text argument;

    if (!list_next(&args, &argument))
        return;
    json_put_raw(out, key, "\"");
    json_escape(out, argument);
    while (list_next(&args, &argument)) {
        buf_putc(out, ' ');
        json_escape(out, argument);
    }
    buf_putc(out, '"');
}
