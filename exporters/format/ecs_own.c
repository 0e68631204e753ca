#include "exporters/format/ecs_own.h"

#include <sys/wait.h>

#include "event/fields.h"
#include "exporters/format/ecs_process.h"
#include "exporters/format/members.h"

static void put_session(struct buf *out, const struct event_session *session)
{
    char id[SESSION_ID_SIZE];

    json_begin(out, "session");
    json_put_string(out, "id", session_id_format(session->id, id));
    put_digits_as_text(out, "owner", session->uid);
    PUT_PLAIN(out, ecs, "picket.session.", workload, &session->workload);
    PUT_PLAIN(out, ecs, "picket.session.", session, session);
    put_parent_sessions(out, "parents", session);
    json_end(out);
}

static void put_finding(struct buf *out, const struct event *event)
{
    json_begin(out, "finding");
    put_finding_id(out, "id", event);
    json_put_bool(out, "update", event->update);
    if (event->related)
        put_event_id(out, "event_id", event->session, event->related);
    if (event->related_type)
        put_keyword(out, "event_code", WORDS_TYPE, event->related_type);
    json_end(out);
}

/* The keys for an event's `target` and `second`, where ECS has no field for them. */
struct text_names {
    const char *target_cut, *second, *second_cut;
};

static struct text_names names_for(const struct event *event)
{
    if (has_new_name(event))
        return (struct text_names){"old_path_cut", NULL, "path_cut"};
    if (event_subject(event) == EVENT_TOOL_CALL)
        return (struct text_names){"path_cut", "tool_input", "tool_input_cut"};
    if (event_subject(event) == EVENT_DNS)
        return (struct text_names){"path_cut", "tunnel_domain", "second_cut"};
    return (struct text_names){"path_cut", "second", "second_cut"};
}

static void put_subject(struct buf *out, const struct event *event)
{
    enum event_type subject = event_subject(event);
    struct text_names names = names_for(event);
    int status = (int)event->status;

    if (names.second)
        json_put_optional(out, names.second, event->second);
    else
        json_put_text(out, "old_path", event->target);
    if (event->target_cut)
        json_put_bool(out, names.target_cut, true);
    if (event->second_cut)
        json_put_bool(out, names.second_cut, true);
    if (event->target_pid)
        json_put_number(out, "target_pid", event->target_pid);
    if (subject == EVENT_EXIT && WIFSIGNALED(status))
        json_put_number(out, "signal", WTERMSIG(status));
    else if (subject != EVENT_EXIT && event->status)
        json_put_number(out, "argument", event->status);
}

void ecs_put_own(struct buf *out, const struct event *event)
{
    size_t before;

    json_begin(out, "picket");
    put_session(out, event->session);
    if (event->role)
        put_keyword(out, "role", WORDS_ROLE, event->role);
    if (has_verdict(event))
        put_keyword(out, "outcome", WORDS_OUTCOME, event->outcome);
    PUT_PLAIN(out, ecs, "picket.", event, event);
    if (event->count || event->type == EVENT_LOSS)
        put_integer(out, "count", event->count);
    if (event->type == EVENT_FINDING)
        put_finding(out, event);
    put_subject(out, event);
    ecs_put_process_extras(out, event);
    before = begin_optional(out, "detail");
    fields_put_nested(out, event, "");
    end_optional(out, before);
    json_end(out);
}
