#include "daemon/control/dispatch.h"

#include "daemon/control/allow.h"
#include "daemon/control/apply.h"
#include "daemon/control/hook.h"
#include "daemon/control/launch.h"
#include "daemon/control/listing.h"
#include "daemon/control/query_worker.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/lifecycle.h"
#include "daemon/sessions/request.h"
#include "daemon/sessions/session.h"
#include "daemon/watch/attach.h"
#include "daemon/watch/watches.h"
#include "sensor/engine/sessions.h"

enum {
    KILL_MS = 10000,
    KILL_POLL_MS = 5,
};

enum trait {
    FOR_MEMBERS = 1 << 0,
    /* It can start workers. The others are cheap, and no flood may delay a kill or a freeze. */
    RATE_LIMITED = 1 << 1,
};

static struct loop_source listener = {.fd = -1};

static int request_freeze_or_thaw(struct request *request)
{
    bool freeze = request->message.type == MESSAGE_FREEZE;
    struct session *session = NULL;
    int r = request_target(request, &session);

    if (r < 0)
        return r;
    r = freeze ? session_freeze(session, request->uid, request->error)
               : session_thaw(session, request->uid, request->waiter, request->error);
    request_put_outcome(request, session->name, freeze ? "frozen" : "thawed");
    return r;
}

static uint64_t tasks_within(const struct session *ancestor)
{
    uint64_t tasks = 0;

    for (struct session *session = session_first(); ancestor && session; session = session->next) {
        if (session_is_under(session, ancestor))
            tasks += session_tasks(session);
    }
    return tasks;
}

/* It is answered once the session has no task left. */
static int request_kill(struct request *request)
{
    uint64_t tasks;

    if (!request->subject) {
        struct session *session = NULL;
        int r = request_target(request, &session);

        if (r < 0 || (r = session_kill(session, request->uid, request->error)) < 0)
            return r;
        request->subject = session->id;
        request->deadline = clock_ms() + KILL_MS;
    }
    tasks = tasks_within(session_find(request->subject));
    if (tasks && clock_ms() < request->deadline)
        return waiter_retry(request->waiter, KILL_POLL_MS);
    if (tasks)
        return error_set(request->error, EBUSY,
                         "%llu tasks were sent SIGKILL and have yet to exit; they are probably "
                         "waiting for a disk or a network filesystem",
                         (unsigned long long)tasks);
    request_put_outcome(request, session_id_format(request->subject, (char[SESSION_ID_SIZE]){0}),
                        "killed");
    return 0;
}

static int request_yield(struct request *request)
{
    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can stop the collector");
    if (collector.is_daemon && !message_number(&request->message, TAG_FORCE, 0))
        return error_set(request->error, EBUSY, "a daemon is already running on %s, as process %d",
                         collector.state.path, getpid());
    collector.stopping = "another picket process took the state folder over";
    return 0;
}

static const struct handler {
    enum message_type type;
    unsigned traits;
    int (*run)(struct request *request);
} handlers[] = {
    {MESSAGE_START, FOR_MEMBERS | RATE_LIMITED, request_start},
    {MESSAGE_ATTACH, FOR_MEMBERS, request_reattach},
    {MESSAGE_STATUS, FOR_MEMBERS, request_status},
    {MESSAGE_SESSIONS, FOR_MEMBERS, request_sessions},
    {MESSAGE_HOOK, FOR_MEMBERS, request_hook},
    {MESSAGE_CONTAINER, FOR_MEMBERS | RATE_LIMITED, request_container},
    {MESSAGE_ATTACH_TREE, RATE_LIMITED, request_attach_tree},
    {MESSAGE_WATCH, RATE_LIMITED, request_watch},
    {MESSAGE_UNWATCH, 0, request_unwatch},
    {MESSAGE_WATCHES, 0, request_watches},
    {MESSAGE_QUERY, RATE_LIMITED, request_query},
    {MESSAGE_FREEZE, 0, request_freeze_or_thaw},
    {MESSAGE_THAW, 0, request_freeze_or_thaw},
    {MESSAGE_KILL, 0, request_kill},
    {MESSAGE_APPLY, RATE_LIMITED, request_apply},
    {MESSAGE_REVERT, RATE_LIMITED, request_revert},
    {MESSAGE_ALLOW, RATE_LIMITED, request_allow},
    {MESSAGE_GRANTS, 0, request_grants},
    {MESSAGE_REVOKE, 0, request_revoke},
    {MESSAGE_YIELD, 0, request_yield},
};

static int identify(struct request *request)
{
    struct sensor_peer peer;
    int r = sensor_peer(collector.sensor, request->client->source.fd, &peer);

    if (r < 0)
        return error_errno(request->error, r, "cannot tell which process is asking");
    request->pid = peer.pid;
    request->within = peer.session ? session_find(peer.session) : NULL;
    if (peer.session && !request->within)
        return error_set(request->error, EPERM, "the caller is in a session that has ended");
    return 0;
}

/* No field of the message is read until the caller has passed these checks. */
static int dispatch(struct request *request, bool is_new)
{
    struct client *client = request->client;
    struct session *launched = session_find(client->session);
    const struct handler *handler = handlers;
    int r;

    if (launched && !launched->finish && request->message.type == MESSAGE_FINISH) {
        session_finish(launched);
        return REQUEST_ANSWERED;
    }
    if (!client->pending)
        return error_set(request->error, EPROTO, "a connection takes one request");
    while (handler->type != request->message.type) {
        if (++handler == handlers + ARRAY_SIZE(handlers))
            return error_set(request->error, EPROTO, "there is no request of type %u",
                             request->message.type);
    }
    if ((r = identify(request)) < 0)
        return r;
    if (request->within && !(handler->traits & FOR_MEMBERS))
        return error_set(request->error, EPERM,
                         "a process inside a session cannot control sessions or policy");
    if (is_new && (handler->traits & RATE_LIMITED) && !account_take_request(client->account))
        return error_set(request->error, EAGAIN,
                         "uid %u makes over %d requests a second; try again in a moment",
                         request->uid, ACCOUNT_REQUESTS_PER_SECOND);
    request->json = message_number(&request->message, TAG_JSON, 0) != 0;
    if (!request->subject)
        message_begin(&request->reply, MESSAGE_DONE);
    return handler->run(request);
}

static void end_request(struct client *client)
{
    request_clear(client->request);
    free(take_ptr(client->request));
    waiter_clear(&client->waiter);
    client->waiting = false;
}

static ssize_t serve(struct client *client, struct text input)
{
    struct error error = {"refused"};
    ssize_t length = message_length(input, &error);
    bool is_new = !client->request;
    struct request *request;
    int r;

    if (length == 0 || (length > 0 && (size_t)length > input.size))
        return 0;
    if (is_new) {
        client->request = xcalloc(1, sizeof(*request));
        waiter_take_turn(&client->waiter);
    }
    request = client->request;
    request->client = client;
    request->uid = client->peer.uid;
    request->gid = client->peer.gid;
    request->waiter = &client->waiter;
    request->error = &error;
    length = message_parse(input, &request->message, &error);
    r = length < 0 ? (int)length : dispatch(request, is_new);
    if (r == WAITING)
        return r;
    if (r < 0) {
        collector.refused_requests++;
        message_begin(&request->reply, MESSAGE_ERROR);
        message_put_string(&request->reply, TAG_TEXT, error.message);
    }
    if (r != REQUEST_ANSWERED)
        client_answer(client, &request->reply);
    end_request(client);
    return length < 0 ? (ssize_t)input.size : length;
}

static const struct client_protocol protocol = {serve, end_request};

static void on_connection(struct loop_source *source, uint32_t events)
{
    (void)events;
    clients_accept(source, &protocol);
}

int control_listen(struct error *error)
{
    int r = state_listen(&collector.state, error);

    if (r < 0)
        return r;
    control_close(false);
    listener = (struct loop_source){r, EPOLLIN, on_connection};
    r = loop_add(&listener);
    return r < 0 ? error_errno(error, r, "cannot set up the event loop") : 0;
}

void control_resume(void)
{
    loop_change(&listener, EPOLLIN);
}

void control_close(bool remove)
{
    if (listener.fd < 0)
        return;
    if (remove)
        unlinkat(collector.state.fd, CONTROL_SOCKET, 0);
    loop_remove(&listener);
    close_fd(&listener.fd);
}

struct client *control_add_client(int fd)
{
    return client_add(fd, &protocol);
}
