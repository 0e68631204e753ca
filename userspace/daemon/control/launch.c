#include "daemon/control/launch.h"

#include <fcntl.h>
#include <sys/random.h>

#include "daemon/control/allow.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/grant_masks.h"
#include "daemon/sessions/start.h"
#include "daemon/sessions/store.h"
#include "daemon/watch/process.h"

static int read_id(const struct request *request, enum message_tag tag, const char *name,
                   uint32_t *out)
{
    uint64_t id = message_number(&request->message, tag, UINT64_MAX);

    if (id >= UINT32_MAX)
        return error_set(request->error, EPROTO, "the request's %s is missing or malformed", name);
    *out = (uint32_t)id;
    return 0;
}

/* Only root chooses whose session it is, and must say so. */
static int read_identity(struct session_spec *spec, const struct request *request)
{
    AUTO_PROCESS(process);

    if (getrandom(&spec->token, sizeof(spec->token), 0) < 0)
        return error_errno(request->error, errno, "cannot draw the launcher's token");
    spec->caller = spec->uid = request->uid;
    spec->gid = request->gid;
    spec->pid = request->pid;
    if (process_open(request->pid, &process) == 0)
        spec->launcher = process.parent;
    if (request->uid != 0)
        return 0;
    return read_id(request, TAG_UID, "uid", &spec->uid)
               ?: read_id(request, TAG_GID, "gid", &spec->gid);
}

/* If the pid has been reused, the process that connected has exited, and cannot be enrolled. */
static int make_draft(struct request *request)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/root", request->pid);
    AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_SPEC struct session_spec spec = {.origin = ORIGIN_RUN};
    int *log = &request->client->passed;
    int r;

    if (root < 0)
        return error_errno(request->error, errno, "cannot open %s", path);
    if ((r = spec_read_command(&spec, &request->message, request->error)) < 0 ||
        (r = read_identity(&spec, request)) < 0)
        return r;
    if (*log >= 0)
        run_log_note(&spec, *log);
    request->draft = start_draft(&spec, request->within, request->policy.cached->policy,
                                 message_text(&request->message, TAG_COMMAND), &root);
    return 0;
}

static int enter(struct request *request, struct guard_report *report, struct drafts *grants)
{
    struct session *draft = request->draft;
    int *log = &request->client->passed;
    struct pk_session entry = {0};
    int r;

    /* The caller can have been attached to a session while its request waited. */
    if (draft->spec.parent != (request->within ? request->within->id : 0))
        return error_set(request->error, EAGAIN, "the caller joined a session meanwhile");
    if ((r = admit_draft(request)) < 0)
        return r;
    entry.record = (uint8_t)r;
    if (message_number(&request->message, TAG_RECORD_ATTEMPTS, 0))
        entry.attempts = PK_ATTEMPTS_BY_OPTION;
    if ((*log >= 0 && (r = run_log_start(draft, log, request->error)) < 0) ||
        (r = start_prepare(draft, request->waiter, request->error)) < 0 ||
        (r = allow_draft_start(request, draft, grants)) < 0)
        return r;
    return start_enter(draft, entry, request->client->source.fd, report, request->error);
}

static void bind_launcher(struct request *request, struct session *session)
{
    client_bind(request->client, session->id, &session->launcher);
    session->launcher_due = 0;
    client_send(request->client, &request->reply);
}

static void reply_started(struct request *request, struct session *session,
                          const struct guard_report *report)
{
    struct buf *reply = &request->reply;

    admit_tell(request, session);
    message_put_number(reply, TAG_SESSION, session->id);
    message_put_number(reply, TAG_TOKEN, session->spec.token);
    message_put_number(reply, TAG_NESTED, session->parent != NULL);
    for (size_t i = 0; request->uid == 0 && i < report->masks.count; i++)
        message_put_string(reply, TAG_MASK, report->masks.items[i]);
    bind_launcher(request, session);
}

int request_start(struct request *request)
{
    CLEANUP(guard_report_free) struct guard_report report = {0};
    CLEANUP(drafts_free) struct drafts grants = {0};
    struct session *session;
    int r;

    message_begin(&request->reply, MESSAGE_STARTED);
    if ((r = admit_caller(request)) < 0 || (r = request_load_policy(request)) < 0 ||
        (!request->draft && (r = make_draft(request)) < 0) ||
        (r = enter(request, &report, &grants)) < 0)
        return r;
    session = take_ptr(request->draft);
    if (request->uid != 0 && report.masks.count)
        strings_add(&report.gaps, "guarded sockets are not masked, since the launcher is not root");
    start_announce(session, &report);
    allow_finish_start(request, session, &grants);
    if (request->uid == 0)
        grant_masks_start(session, &report.masks);
    store_save_session(session);
    intake_store();
    reply_started(request, session, &report);
    return REQUEST_ANSWERED;
}

int request_reattach(struct request *request)
{
    struct client *client = request->client;
    struct session *session = session_find(message_number(&request->message, TAG_SESSION, 0));
    uint64_t token = message_number(&request->message, TAG_TOKEN, 0);

    if (!session || !session->in_kernel || session->launcher ||
        session->spec.caller != request->uid || !token || token != session->spec.token) {
        message_put_number(&request->reply, TAG_STATUS, 1);
        message_put_string(&request->reply, TAG_TEXT,
                           "the new collector does not know this session: it has ended, or picket "
                           "was unloaded and the command is no longer confined");
        return 0;
    }
    if (!session->log.sink && client->passed >= 0)
        run_log_start(session, &client->passed, request->error);
    message_put_string(&request->reply, TAG_TEXT, "a new collector has taken the session over");
    bind_launcher(request, session);
    if (session->frozen) {
        AUTO_FREE char *sentence = session_frozen_sentence(session);

        session_interrupt(session, sentence);
    }
    return REQUEST_ANSWERED;
}
