/* Says, once for each, where a session's work may go on out of picket's sight. */
#include "container/opaque.h"
#include "ingest/state.h"

/* Past this many bytes of names, further servers show only as a flag on each connect. */
#define ANNOUNCED_BYTES_MAX 4096

/* `subject` is the field that names the place. */
static void announce_once(struct detect_session *session, const char *status,
                          struct event_field subject, struct text message)
{
    const struct detect_host *host = &session->detect->host;
    const struct event_field fields[] = {field_text("status", text_of(status)), subject};
    AUTO_BUF struct buf line = {0};

    if (list_has(buf_text(&session->unseen), subject.text))
        return;
    list_add(&session->unseen, subject.text);
    detect_emit(session, &(struct event){.type = EVENT_STATUS,
                                         .severity = SEVERITY_MEDIUM,
                                         .message = message,
                                         .fields = fields,
                                         .field_count = ARRAY_SIZE(fields)});
    text_escape(&line, message.data, message.size);
    for (; session && host->notice; session = session->parent)
        host->notice(host->context, session->owner, buf_string(&line));
}

void detect_opaque(struct detect_session *session, const char *runtime)
{
    AUTO_BUF struct buf message = {0};

    if (!runtime)
        return;
    buf_printf(&message,
               "%s is opaque: what runs inside it is neither recorded nor judged, only what the "
               "runtime itself does on this host",
               runtime);
    announce_once(session, "opaque", field_text("runtime", text_of(runtime)), buf_text(&message));
}

static void announce_outside_server(struct detect_session *session, const struct event *event)
{
    struct text client = event->process ? event->process->name : text_of("a process");
    AUTO_BUF struct buf socket = {0}, message = {0};

    if (session->unseen.size > ANNOUNCED_BYTES_MAX)
        return;
    /* An abstract name can hold NUL, which would end an item of the list. */
    text_escape(&socket, event->target.data, event->target.size);
    buf_printf(&message,
               "%.*s connected to %s, which a process of the same user serves from outside the "
               "session: what that does for it is neither recorded nor judged",
               (int)client.size, client.data, buf_string(&socket));
    announce_once(session, "outside_server", field_text("socket", buf_text(&socket)),
                  buf_text(&message));
}

void unseen_note(struct detect_session *session, const struct event *event)
{
    if (session->replaying) {
        const struct event_field *subject =
            event->type == EVENT_STATUS
                ? event_field(event, "runtime") ?: event_field(event, "socket")
                : NULL;

        if (subject)
            list_add(&session->unseen, subject->text);
    } else if (event->type == EVENT_UNIX && event->flags & PK_FLAG_OUTSIDE) {
        announce_outside_server(session, event);
    } else if (event->type == EVENT_EXEC && event->process && event->outcome != PK_DENIED) {
        detect_opaque(session, opaque_runtime_started(event->process->path, event->process->args));
    }
}
