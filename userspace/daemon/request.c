#include "daemon/request.h"

#include "base/json.h"
#include "daemon/allow.h"
#include "daemon/lobby.h"

enum {
    KILL_MS = 10000,
};

bool request_may_see(const struct request *request, const struct session *session)
{
    if (request->within)
        return session_is_under(session, request->within);
    return request->uid == 0 || request->uid == session->user.uid;
}

int request_target(struct request *request, struct session **out)
{
    const struct collector *collector = request->collector;
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    bool last = strcmp(name, "last") == 0;
    uint64_t id = 0;

    if (!last && !session_id_parse(name, &id))
        return error_set(request->error, EINVAL, "'%.64s' is not a session id", name);
    for (size_t i = collector->session_count; i--;) {
        *out = collector->sessions[i];
        if ((last ? !(*out)->parent && !(*out)->live->lobby : (*out)->id == id) &&
            (*out)->phase == PHASE_RUNNING && (*out)->in_kernel && request_may_see(request, *out))
            return 0;
    }
    return error_set(request->error, ENOENT, "there is no running session%s%s%s", last ? "" : " ",
                     last ? "" : name, request->uid ? " of yours" : "");
}

static void put_outcome(struct buf *reply, uint64_t id, const char *state, bool json)
{
    AUTO_BUF struct buf text = {0};
    char name[SESSION_ID_SIZE];

    session_id_format(id, name);
    if (json) {
        json_begin(&text, NULL);
        json_put_string(&text, "id", name);
        json_put_string(&text, "state", state);
        json_end(&text);
    } else {
        buf_printf(&text, "%s %s", name, state);
    }
    message_printf(reply, TAG_TEXT, "%s\n", buf_string(&text));
}

void request_put_outcome(struct request *request, uint64_t id, const char *state)
{
    put_outcome(&request->reply, id, state, request->client->json);
}

static int request_freeze_or_thaw(struct request *request)
{
    bool freeze = request->message.type == MESSAGE_FREEZE;
    struct session *session = NULL;
    int r = request_target(request, &session);

    if (r < 0)
        return r;
    r = (freeze ? session_freeze : session_thaw)(request->collector, session, request->uid,
                                                 request->error);
    request_put_outcome(request, session->id, freeze ? "frozen" : "thawed");
    return r;
}

static int request_kill(struct request *request)
{
    struct session *session = NULL;
    int r = request_target(request, &session);

    if (r < 0 || (r = session_kill(request->collector, session, request->uid, request->error)) < 0)
        return r;
    request->client->victim = session->id;
    request->client->deadline = clock_ms() + 2 * KILL_MS;
    return REQUEST_KEPT;
}

static uint64_t tasks_within(const struct collector *collector, const struct session *ancestor)
{
    uint64_t tasks = 0;

    for (size_t i = 0; ancestor && i < collector->session_count; i++) {
        if (session_is_under(collector->sessions[i], ancestor))
            tasks += session_tasks(collector->sessions[i]);
    }
    return tasks;
}

void requests_advance(struct collector *collector)
{
    for (struct client *client = collector->clients; client; client = client->next) {
        AUTO_BUF struct buf reply = {0};
        uint64_t tasks;

        if (!client->victim || client->answered || client->closed)
            continue;
        tasks = tasks_within(collector, session_find(collector, client->victim));
        if (tasks && clock_ms() + KILL_MS < client->deadline)
            continue;
        message_begin(&reply, tasks ? MESSAGE_ERROR : MESSAGE_DONE);
        if (tasks)
            message_printf(&reply, TAG_TEXT,
                           "%llu tasks were sent SIGKILL and have yet to exit; they are probably "
                           "waiting for a disk or a network filesystem",
                           (unsigned long long)tasks);
        else
            put_outcome(&reply, client->victim, "killed", client->json);
        client_answer(collector, client, &reply);
    }
}

static int request_attach(struct request *request)
{
    struct collector *collector = request->collector;
    struct client *client = request->client;
    struct session *session =
        session_find(collector, message_number(&request->message, TAG_SESSION, 0));
    uint64_t token = message_number(&request->message, TAG_TOKEN, 0);

    if (!session || !session->in_kernel || session->launcher || session->caller != request->uid ||
        !token || token != message_number(&session->facts, TAG_TOKEN, 0)) {
        message_put_number(&request->reply, TAG_STATUS, 1);
        message_put_string(&request->reply, TAG_TEXT,
                           "the new collector does not know this session: it has ended, or picket "
                           "was unloaded and the command is no longer confined");
        return 0;
    }
    client_bind(client, session);
    if (!session->log.sink && client->passed >= 0)
        run_log_start(collector, session, &client->passed, request->error);
    message_put_string(&request->reply, TAG_TEXT, "a new collector has taken the session over");
    client_send(collector, client, &request->reply);
    if (session->frozen) {
        AUTO_FREE char *sentence = session_frozen_sentence(collector, session);

        session_interrupt(collector, session, sentence);
    }
    return REQUEST_KEPT;
}

static int request_yield(struct request *request)
{
    struct collector *collector = request->collector;

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can stop the collector");
    if (collector->is_daemon && !message_number(&request->message, TAG_FORCE, 0))
        return error_set(request->error, EBUSY, "a daemon is already running on %s, as process %d",
                         collector->state.path, getpid());
    collector->stopping = "another picket process took the state folder over";
    return 0;
}

static const struct handler {
    enum message_type type;
    bool for_members;
    int (*run)(struct request *request);
} handlers[] = {
    {MESSAGE_START, true, request_start},
    {MESSAGE_ATTACH, true, request_attach},
    {MESSAGE_STATUS, true, request_status},
    {MESSAGE_SESSIONS, true, request_sessions},
    {MESSAGE_HOOK, true, request_hook},
    {MESSAGE_CONTAINER, true, request_container},
    {MESSAGE_ATTACH_TREE, false, request_attach_tree},
    {MESSAGE_WATCH, false, request_watch},
    {MESSAGE_UNWATCH, false, request_unwatch},
    {MESSAGE_WATCHES, false, request_watches},
    {MESSAGE_QUERY, false, request_query},
    {MESSAGE_FREEZE, false, request_freeze_or_thaw},
    {MESSAGE_THAW, false, request_freeze_or_thaw},
    {MESSAGE_KILL, false, request_kill},
    {MESSAGE_APPLY, false, request_apply},
    {MESSAGE_REVERT, false, request_revert},
    {MESSAGE_ALLOW, false, request_allow},
    {MESSAGE_GRANTS, false, request_grants},
    {MESSAGE_REVOKE, false, request_revoke},
    {MESSAGE_YIELD, false, request_yield},
};

static int identify(struct request *request)
{
    struct sensor_peer peer;
    int r = sensor_peer(request->collector->sensor, request->client->watch.fd, &peer);

    if (r < 0)
        return error_errno(request->error, r, "cannot tell which process is asking");
    request->pid = peer.pid;
    request->within = peer.session ? session_find(request->collector, peer.session) : NULL;
    if (peer.session && !request->within)
        return error_set(request->error, EPERM, "the caller is in a session that has ended");
    return 0;
}

static int dispatch(struct request *request)
{
    struct client *client = request->client;
    const struct handler *handler = handlers;
    int r;

    if (client->session && !client->session->finish && request->message.type == MESSAGE_FINISH) {
        session_finish(request->collector, client->session);
        return REQUEST_KEPT;
    }
    if (!client->pending || client->victim)
        return error_set(request->error, EPROTO, "a connection takes one request");
    while (handler->type != request->message.type) {
        if (++handler == handlers + ARRAY_SIZE(handlers))
            return error_set(request->error, EPROTO, "there is no request of type %u",
                             request->message.type);
    }
    r = identify(request);
    if (r < 0)
        return r;
    if (request->within && !handler->for_members)
        return error_set(request->error, EPERM,
                         "a process inside a session cannot control sessions or policy");
    client->json = message_number(&request->message, TAG_JSON, 0) != 0;
    message_begin(&request->reply, MESSAGE_DONE);
    return handler->run(request);
}

size_t request_serve(struct collector *collector, struct client *client, struct text input)
{
    struct error error = {"refused"};
    struct request request = {collector, client, .uid = client->peer.uid, .error = &error};
    ssize_t length = message_length(input, &error);
    int r;

    if (length == 0 || (length > 0 && (size_t)length > input.size))
        return 0;
    length = message_parse(input, &request.message, &error);
    r = length < 0 ? (int)length : dispatch(&request);
    if (r < 0) {
        collector->refused++;
        message_begin(&request.reply, MESSAGE_ERROR);
        message_put_string(&request.reply, TAG_TEXT, error.message);
    }
    if (r != REQUEST_KEPT)
        client_answer(collector, client, &request.reply);
    buf_free(&request.reply);
    return length < 0 ? input.size : (size_t)length;
}
