/* Members that read the same in every format, so that events can be joined across them. */
#pragma once

#include "base/json.h"
#include "base/list.h"
#include "event/event.h"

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
