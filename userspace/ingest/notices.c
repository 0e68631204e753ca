#include "ingest/notices.h"

#include <inttypes.h>

#include "base/mem.h"
#include "container/opaque.h"
#include "detect/lists.h"
#include "event/describe.h"
#include "event/lift.h"

#define REPEATS_SHOWN 5 /* and after those the 10th, the 100th and so on */
/* Past this many bytes of names, further servers show only as a flag on each connect. */
#define ANNOUNCED_BYTES_MAX 4096

struct notices {
    const struct ingest_host *host;
    void *owner;
    const struct detect_source *source;
    struct notices *outer;
    struct buf announced; /* a list of runtimes and servers */
};

struct notices *notices_new(const struct ingest_host *host, void *owner,
                            const struct detect_source *source)
{
    return xmemdup(&(struct notices){.host = host, .owner = owner, .source = source},
                   sizeof(struct notices));
}

void notices_free(struct notices *notices)
{
    buf_free(&notices->announced);
    free(notices);
}

void notices_set_outer(struct notices *notices, struct notices *outer)
{
    notices->outer = outer;
}

static void send_line(const struct notices *notices, const char *line)
{
    for (; notices && notices->host->notice; notices = notices->outer)
        notices->host->notice(notices->host->context, notices->owner, line);
}

static bool is_shown(uint64_t count)
{
    if (count <= REPEATS_SHOWN)
        return true;
    while (count % 10 == 0)
        count /= 10;
    return count == 1;
}

bool notices_violation(const struct notices *notices, const struct event *event, uint64_t count)
{
    AUTO_BUF struct buf line = {0};

    if (event->outcome < PK_WOULD_DENY || !is_shown(count))
        return false;
    if (notices->source->replaying)
        return true;
    describe_event(&line, event);
    if (count > REPEATS_SHOWN)
        buf_printf(&line, ", %" PRIu64 " times so far", count);
    describe_lift(&line, event, notices->host->state_option);
    send_line(notices, buf_string(&line));
    return true;
}

/* `subject` is the field that names the runtime or the server. */
static void announce_once(struct notices *notices, const char *status, struct event_field subject,
                          struct text message)
{
    const struct event_field fields[] = {field_text(FIELD_STATUS, text_of(status)), subject};
    AUTO_BUF struct buf line = {0};

    if (list_has(buf_text(&notices->announced), subject.text))
        return;
    list_add(&notices->announced, subject.text);
    notices->source->emit(notices->source->context,
                          &(struct event){.type = EVENT_STATUS,
                                          .severity = RULE_MEDIUM,
                                          .message = message,
                                          .fields = fields,
                                          .field_count = ARRAY_SIZE(fields)});
    text_escape(&line, message.data, message.size);
    send_line(notices, buf_string(&line));
}

void notices_opaque(struct notices *notices, const char *runtime)
{
    AUTO_BUF struct buf message = {0};

    if (!runtime)
        return;
    buf_printf(&message,
               "%s is opaque: what runs inside it is neither recorded nor judged, only what the "
               "runtime itself does on this host",
               runtime);
    announce_once(notices, "opaque", field_text(FIELD_RUNTIME, text_of(runtime)),
                  buf_text(&message));
}

static void announce_outside_server(struct notices *notices, const struct event *event)
{
    struct text client = event->process ? event->process->name : text_of("a process");
    AUTO_BUF struct buf socket = {0}, message = {0};

    if (notices->announced.size > ANNOUNCED_BYTES_MAX)
        return;
    /* An abstract name can hold NUL, which would end an item of the list. */
    text_escape(&socket, event->target.data, event->target.size);
    buf_printf(&message,
               "%.*s connected to %s, which a process of the same user serves from outside the "
               "session: what that does for it is neither recorded nor judged",
               (int)client.size, client.data, buf_string(&socket));
    announce_once(notices, "outside_server", field_text(FIELD_SOCKET, buf_text(&socket)),
                  buf_text(&message));
}

void notices_note(struct notices *notices, const struct event *event)
{
    if (notices->source->replaying) {
        const struct event_field *subject =
            event_field(event, FIELD_RUNTIME) ?: event_field(event, FIELD_SOCKET);

        if (event->type == EVENT_STATUS && subject)
            list_add(&notices->announced, subject->text);
    } else if (event->type == EVENT_UNIX && event->flags & PK_FLAG_OUTSIDE) {
        announce_outside_server(notices, event);
    } else if (event->type == EVENT_EXEC && event->process && event->outcome != PK_DENIED) {
        notices_opaque(notices, opaque_runtime_started(event->process->path, event->process->args));
    }
}
