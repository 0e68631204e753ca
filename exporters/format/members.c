#include "exporters/format/members.h"

#include <sys/wait.h>

#include "base/list.h"
#include "event/fields.h"

void put_digits_as_text(struct buf *out, const char *key, uint64_t number)
{
    json_put_raw(out, key, "\"");
    json_digits(out, number);
    buf_putc(out, '"');
}

void put_keyword(struct buf *out, const char *key, enum vocabulary vocabulary, uint32_t number)
{
    if (word_for(vocabulary, number))
        json_put_string(out, key, word_for(vocabulary, number));
    else
        put_digits_as_text(out, key, number);
}

void put_login_uid(struct buf *out, const char *key, const struct event_process *process)
{
    if (process->login_uid != UINT32_MAX)
        json_put_number(out, key, process->login_uid);
}

void put_process_uid(struct buf *out, const char *key, const struct event_session *session,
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

void put_command_line(struct buf *out, const char *key, struct text args)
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

/* Leaves the string open. */
static void begin_event_id(struct buf *out, const char *key, const struct event_session *session,
                           uint64_t sequence)
{
    char id[SESSION_ID_SIZE];

    json_put_raw(out, key, "\"");
    json_escape(out, session->boot_id);
    buf_putc(out, ':');
    buf_puts(out, session_id_format(session->id, id));
    buf_putc(out, ':');
    json_digits(out, sequence);
}

void put_event_id(struct buf *out, const char *key, const struct event_session *session,
                  uint64_t sequence)
{
    begin_event_id(out, key, session, sequence);
    buf_putc(out, '"');
}

void put_finding_id(struct buf *out, const char *key, const struct event *finding)
{
    begin_event_id(out, key, finding->session, finding->related);
    buf_putc(out, ':');
    json_escape(out, finding->rule);
    buf_putc(out, '"');
}

void put_parent_sessions(struct buf *out, const char *key, const struct event_session *session)
{
    char id[SESSION_ID_SIZE];

    if (!session->ancestors[0])
        return;
    json_begin_list(out, key);
    for (size_t i = 0; i < ARRAY_SIZE(session->ancestors) && session->ancestors[i]; i++)
        json_put_string(out, NULL, session_id_format(session->ancestors[i], id));
    json_end_list(out);
}

void put_exit_code(struct buf *out, const struct event *event)
{
    int status = (int)event->status;

    json_put_number(out, "exit_code",
                    WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void put_value(struct buf *out, const void *object, const struct member *member)
{
    char address[ADDRESS_TEXT_SIZE];

    switch (member->kind) {
    case MEMBER_ADDRESS:
        json_put_string(out, NULL, address_format(member_in(object, *member), address));
        break;
    case MEMBER_BOOL:
        json_put_bool(out, NULL, member_number(object, *member));
        break;
    case MEMBER_WORD:
        put_keyword(out, NULL, member->vocabulary, (uint32_t)member_number(object, *member));
        break;
    case MEMBER_BITS:
        json_begin_list(out, NULL);
        for (uint64_t bits = member_number(object, *member); bits; bits &= bits - 1)
            put_keyword(out, NULL, member->vocabulary, (uint32_t)__builtin_ctzll(bits));
        json_end_list(out);
        break;
    default:
        put_integer(out, NULL, member_number(object, *member));
    }
}
