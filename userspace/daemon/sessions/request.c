#include "daemon/sessions/request.h"

#include "base/json.h"
#include "daemon/sessions/policy_cache.h"
#include "daemon/sessions/start.h"

void request_clear(struct request *request)
{
    start_abandon(&request->draft);
    swaps_free(&request->swaps);
    policy_load_free(&request->policy);
    free(take_ptr(request->last_denial));
    buf_free(&request->reply);
}

int request_load_policy(struct request *request)
{
    return policy_cache_load(&request->policy, &request->message, request->uid, request->waiter,
                             request->error);
}

bool request_may_see(const struct request *request, const struct session *session)
{
    if (request->within)
        return session_is_under(session, request->within);
    return request->uid == 0 || request->uid == session->user.uid;
}

int request_target(struct request *request, struct session **out)
{
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    bool last = strcmp(name, "last") == 0;
    uint64_t id = 0;

    if (!last && !session_id_parse(name, &id))
        return error_set(request->error, EINVAL, "'%.64s' is not a session id", name);
    for (size_t i = session_count(); i--;) {
        *out = session_at(i);
        if ((last ? !(*out)->parent && !(*out)->live->holding : (*out)->id == id) &&
            (*out)->phase == PHASE_RUNNING && (*out)->in_kernel && request_may_see(request, *out))
            return 0;
    }
    return error_set(request->error, ENOENT, "there is no running session%s%s%s", last ? "" : " ",
                     last ? "" : name, request->uid ? " of yours" : "");
}

void request_put_outcome(struct request *request, uint64_t id, const char *state)
{
    AUTO_BUF struct buf text = {0};
    char name[SESSION_ID_SIZE];

    session_id_format(id, name);
    if (request->json) {
        json_begin(&text, NULL);
        json_put_string(&text, "id", name);
        json_put_string(&text, "state", state);
        json_end(&text);
    } else {
        buf_printf(&text, "%s %s", name, state);
    }
    message_printf(&request->reply, TAG_TEXT, "%s\n", buf_string(&text));
}
