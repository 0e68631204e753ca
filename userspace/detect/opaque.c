/* Says once, for each session and runtime, that picket cannot see into it. */
#include "container/opaque.h"
#include "detect/state.h"

void detect_opaque(struct detect_session *session, const char *runtime)
{
    const struct detect_host *host = &session->detect->host;
    const struct event_field fields[] = {field_text("status", text_of("opaque")),
                                         field_text("runtime", text_of(runtime))};
    AUTO_FREE char *message = NULL;

    if (!runtime || list_has(buf_text(&session->opaque), text_of(runtime)))
        return;
    list_add(&session->opaque, text_of(runtime));
    message = xasprintf("%s is opaque: what runs inside it is neither recorded nor judged, only "
                        "what the runtime itself does on this host",
                        runtime);
    detect_emit(session, &(struct event){.type = EVENT_STATUS,
                                         .severity = SEVERITY_MEDIUM,
                                         .message = text_of(message),
                                         .fields = fields,
                                         .field_count = ARRAY_SIZE(fields)});
    for (; session && host->notice; session = session->parent)
        host->notice(host->context, session->owner, message);
}

void opaque_note(struct detect_session *session, const struct event *event)
{
    if (session->replaying) {
        if (event->type == EVENT_STATUS && event_field(event, "runtime"))
            list_add(&session->opaque, event_field_text(event, "runtime"));
    } else if (event->type == EVENT_EXEC && event->process && event->outcome != PK_DENIED) {
        detect_opaque(session, opaque_runtime_started(event->process->path, event->process->args));
    }
}
