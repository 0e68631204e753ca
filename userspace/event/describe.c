#include "event/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "abi/policy.h"
#include "base/list.h"
#include "event/names.h"

static void put_text(struct buf *out, const char *before, struct text text)
{
    if (!text.size)
        return;
    buf_puts(out, before);
    text_escape(out, text.data, text.size);
}

static void put_path(struct buf *out, const char *before, struct text path, bool cut)
{
    if (path.size)
        buf_puts(out, before);
    put_text(out, cut ? "..." : "", path);
}

static void put_word(struct buf *out, enum vocabulary vocabulary, uint32_t number)
{
    if (word_for(vocabulary, number))
        buf_puts(out, word_for(vocabulary, number));
    else
        buf_printf(out, "%" PRIu32, number);
}

static bool needs_quotes(struct text argument)
{
    for (size_t i = 0; i < argument.size; i++) {
        unsigned char byte = (unsigned char)argument.data[i];

        if (byte < 0x80 && !isalnum(byte) && !strchr("_-./:=@%+,*", byte))
            return true;
    }
    return argument.size == 0;
}

void describe_argument(struct buf *out, struct text argument)
{
    const char *quote;

    if (!needs_quotes(argument)) {
        put_text(out, "", argument);
        return;
    }
    buf_putc(out, '\'');
    while ((quote = memchr(argument.data, '\'', argument.size))) {
        size_t before = (size_t)(quote - argument.data);

        text_escape(out, argument.data, before);
        buf_puts(out, "'\\''");
        argument = (struct text){quote + 1, argument.size - before - 1};
    }
    put_text(out, "", argument);
    buf_putc(out, '\'');
}

void describe_command(struct buf *out, const struct event_process *process)
{
    struct text rest = process->args;
    const char *separator = "";

    if (!rest.size)
        put_text(out, "", process->path.size ? process->path : process->name);
    for (struct text argument; list_next(&rest, &argument); separator = " ") {
        buf_puts(out, separator);
        describe_argument(out, argument);
    }
    if (process->flags & PROCESS_ARGS_CUT)
        buf_puts(out, " ...");
}

static void put_exit(struct buf *out, int status)
{
    const char *signal = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;

    if (signal)
        buf_printf(out, "exit by SIG%s", signal);
    else if (WIFSIGNALED(status))
        buf_printf(out, "exit by signal %d", WTERMSIG(status));
    else
        buf_printf(out, "exit %d", WEXITSTATUS(status));
}

static void put_file(struct buf *out, const struct event *event)
{
    if (event->op != PK_FILE_OPEN || !event->access)
        put_word(out, WORDS_FILE_OP, event->op);
    else if (event->access & PK_ACCESS_EXEC)
        buf_puts(out, "run");
    else if (event->access & PK_ACCESS_WRITE)
        buf_puts(out, event->access & PK_ACCESS_READ ? "read and write" : "write");
    else
        buf_puts(out, "read");
    put_path(out, " ", event->target, event->target_cut);
    put_path(out, " to ", event->second, event->second_cut);
    if (event->op == PK_FILE_ATTRIBUTES && event->mode)
        buf_printf(out, ", mode %04o", event->mode & ALLPERMS);
}

static void put_endpoint(struct buf *out, const char *verb, const struct event *event)
{
    char address[ADDRESS_TEXT_SIZE];

    address_format(&event->address, address);
    buf_printf(out, strchr(address, ':') ? "%s [%s]:%u" : "%s %s:%u", verb, address, event->port);
    if (event->protocol && event->protocol != 6) {
        buf_putc(out, '/');
        put_word(out, WORDS_PROTOCOL, event->protocol);
    }
    put_text(out, " for ", event->target);
}

static void put_claim(struct buf *out, const struct event *event)
{
    if (event->target.size) {
        put_text(out, "ask a proxy for ", event->target);
        buf_printf(out, ":%u", event->port);
    } else {
        put_endpoint(out, "ask a proxy for", event);
    }
}

static void put_attempt(struct buf *out, const struct event *event)
{
    buf_puts(out, "fail to ");
    if (event->access & PK_ACCESS_CONNECT)
        put_path(out, "connect ", event->target, event->target_cut);
    else
        put_file(out, event);
    put_text(out, ": ", event_field_text(event, FIELD_ATTEMPT_ERROR));
}

static void put_operation(struct buf *out, const struct event *event)
{
    buf_puts(out, "use ");
    put_word(out, WORDS_OPERATION, event->op);
    if (event->target_pid)
        buf_printf(out, " on pid %" PRIu32, event->target_pid);
    put_path(out, " through ", event->target, event->target_cut);
}

void describe_action(struct buf *out, const struct event *event)
{
    switch (event_subject(event)) {
    case EVENT_EXEC:
        buf_puts(out, "exec ");
        if (event->process)
            describe_command(out, event->process);
        return;
    case EVENT_EXIT:
        put_exit(out, (int)event->status);
        return;
    case EVENT_FILE:
        put_file(out, event);
        return;
    case EVENT_CONNECT:
    case EVENT_LISTEN:
        put_endpoint(out, event_subject(event) == EVENT_LISTEN ? "listen" : "connect", event);
        return;
    case EVENT_UNIX:
        buf_puts(out, "connect");
        put_path(out, " ", event->target, event->target_cut);
        return;
    case EVENT_DNS:
        buf_puts(out, event->target.size ? "look up" : "send to a DNS port");
        put_text(out, " ", event->target);
        if (event->query_type) {
            buf_putc(out, ' ');
            put_word(out, WORDS_QUERY_TYPE, event->query_type);
        }
        return;
    case EVENT_PROXY:
        put_claim(out, event);
        return;
    case EVENT_ATTEMPT:
        put_attempt(out, event);
        return;
    case EVENT_OPERATION:
        put_operation(out, event);
        return;
    default:
        put_word(out, WORDS_TYPE, event->type);
        put_text(out, " ", event->target);
        put_text(out, " ", event->second);
        if (event->type != EVENT_FINDING)
            put_text(out, ": ", event->message);
    }
}

static const char *verdict_of(const struct event *event)
{
    if (event->flags & PK_FLAG_KILLED)
        return "killed: ";
    if (event->flags & PK_FLAG_UNHELD)
        return "not held: ";
    if (event->flags & PK_FLAG_GRANTED && event->outcome < PK_ALERTED)
        return "granted: ";
    switch (event->outcome) {
    case PK_DENIED:
        return "denied: ";
    case PK_WOULD_DENY:
        return "would deny: ";
    case PK_ALERTED:
        return "alert: ";
    case PK_EXCEPTED:
        return "excepted: ";
    default:
        return "";
    }
}

void describe_event(struct buf *out, const struct event *event)
{
    if (event->type == EVENT_FINDING) {
        buf_puts(out, "finding");
        put_text(out, " ", event->message);
        buf_printf(out, ", count %" PRIu64 ": ", event->count);
    }
    buf_puts(out, verdict_of(event));
    if (event->process) {
        put_text(out, "", event->process->name);
        buf_printf(out, "[%" PRIu32 "] ", event->process->pid);
    }
    describe_action(out, event);
    put_text(out, " (", event->rule);
    if (event->rule.size)
        buf_putc(out, ')');
}

void describe_line(struct buf *out, const struct event *event)
{
    char time[TIME_TEXT_SIZE], id[SESSION_ID_SIZE];

    buf_printf(out, "%.23sZ %s:%-4" PRIu64 " ", time_format(event->time, time),
               session_id_format(event->session->id, id), event->sequence);
    describe_event(out, event);
}
