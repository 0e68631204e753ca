/* The request that launches a session, and the steps that others share with it. */
#include "daemon/start.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/strings.h"
#include "daemon/admit.h"
#include "daemon/allow.h"
#include "daemon/facts.h"
#include "daemon/grant_masks.h"
#include "daemon/store.h"
#include "launcher/agent_hooks.h"
#include "policy/launchers.h"

static uint64_t parent_pid(uint32_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/status", pid);
    AUTO_BUF struct buf status = {0};
    const char *line;

    read_file(AT_FDCWD, path, 1 << 20, &status);
    line = strstr(buf_string(&status), "\nPPid:");
    return line ? strtoul(line + strlen("\nPPid:"), NULL, 10) : 0;
}

static void put_own_files(struct buf *facts, const struct collector *collector)
{
    const struct config *config = &collector->config;

    message_put_string(facts, TAG_OWN_FILE, collector->binary);
    message_put_string(facts, TAG_OWN_FILE, config->path);
    message_put_string(facts, TAG_OWN_FILE, config->policy);
    message_put_string(facts, TAG_OWN_FILE, sensor_info(collector->sensor)->pins);
    message_put_string(facts, TAG_OWN_FILE, AGENT_HOOKS_FOLDER);
    message_put_string(facts, TAG_OWN_SECRET, collector->state.path);
    for (const struct sink_options *sink = config->sinks; sink < config->sinks + config->sink_count;
         sink++) {
        if (sink->kind == SINK_FILE && !starts_with(sink->file.path, "/dev/"))
            message_put_string(facts, TAG_OWN_FILE, sink->file.path);
        for (size_t i = 0; i < sink->kafka.property_count; i++)
            message_put_string(facts, TAG_OWN_SECRET, sink->kafka.properties[i].file);
    }
}

void start_put_common(struct collector *collector, struct buf *facts, const struct policy *own,
                      struct text command, int root)
{
    AUTO_RULEBOOK struct rulebook *profile =
        rulebook_from_profile(collector, own->agent ?: profile_for_arguments(command));
    mode_t mode;
    uint64_t id;

    do
        id = session_id_random();
    while (session_find(collector, id));
    message_put_number(facts, TAG_SESSION, id);
    message_put_string(facts, TAG_BOOT, collector->host.boot_id.data);
    message_put_number(facts, TAG_TIME, clock_ns(CLOCK_REALTIME));
    message_put_number(facts, TAG_ROOT_FILE, file_identity(root, &mode));
    if (profile && profile->policy->agent)
        message_put_string(facts, TAG_AGENT_PROFILE, profile->policy->name);
    put_own_files(facts, collector);
}

static int put_identity(struct buf *facts, const struct request *request)
{
    const struct message *message = &request->message;
    bool chooses = request->uid == 0;
    uint64_t token;

    if (getrandom(&token, sizeof(token), 0) < 0)
        return error_errno(request->error, errno, "cannot draw the launcher's token");
    message_put_number(facts, TAG_TOKEN, token);
    message_put_number(facts, TAG_PARENT, request->within ? request->within->id : 0);
    message_put_number(facts, TAG_CALLER, request->uid);
    message_put_number(facts, TAG_UID,
                       chooses ? message_number(message, TAG_UID, 0) : request->uid);
    message_put_number(facts, TAG_GID,
                       chooses ? message_number(message, TAG_GID, 0) : request->client->peer.gid);
    message_put_number(facts, TAG_PID, request->pid);
    message_put_number(facts, TAG_LAUNCHER, parent_pid(request->pid));
    return 0;
}

/* Should the pid have been reused, its first owner has exited, and enrolling that one will fail. */
static int make_session(struct request *request, const struct policy *own, struct session **out)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/root", request->pid);
    AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUF struct buf facts = {0};
    struct message view;
    int r;

    if (root < 0)
        return error_errno(request->error, errno, "cannot open %s", path);
    message_begin(&facts, MESSAGE_SAVED_SESSION);
    if ((r = facts_from_request(&facts, &request->message, request->error)) < 0 ||
        (r = put_identity(&facts, request)) < 0)
        return r;
    start_put_common(request->collector, &facts, own, message_text(&request->message, TAG_COMMAND),
                     root);
    if (request->client->passed >= 0)
        run_log_note(&facts, request->client->passed);
    view = message_view(&facts);
    *out = session_new(&view, request->within);
    (*out)->root = take_fd(&root);
    return 0;
}

static int load_layers(struct collector *collector, struct session *session,
                       struct pk_session *entry, struct guard_report *report, struct error *error)
{
    entry->id = session->id;
    entry->uid = session->user.uid;
    entry->layer_count = (uint8_t)session->layer_count;
    entry->inherited_layers = (uint8_t)session->inherited;
    for (unsigned i = 0; i < session->inherited; i++)
        entry->layers[i] = session->parent->live->layers[i];
    for (unsigned i = session->inherited; i < session->layer_count; i++) {
        struct layer *layer = &session->layers[i];
        int r;

        if ((r = layer_compile(collector, session, layer, NULL, error)) < 0 ||
            (r = layer_guard(collector, session, layer, report, error)) < 0)
            return r;
        entry->layers[i] = layer_word(layer);
    }
    return 0;
}

static int take_slot(struct collector *collector, struct session *session, int slot)
{
    if (slot < 0)
        return slot;
    session->slot = (uint32_t)slot;
    session->live = sensor_session(collector->sensor, session->slot);
    session->in_kernel = true;
    return 0;
}

int start_empty(struct collector *collector, struct session *session, int record, unsigned lobby,
                int folder, struct guard_report *report, struct error *error)
{
    struct pk_session entry = {.record = (uint8_t)record, .lobby = lobby};
    struct stat network;

    if (fstatat(folder, "ns/net", &network, 0) < 0)
        return error_errno(error, errno == ENOENT ? ESRCH : errno,
                           "cannot find the process's network");
    entry.net_namespace = (uint32_t)network.st_ino;
    return load_layers(collector, session, &entry, report, error)
               ?: take_slot(collector, session,
                            sensor_session_open(collector->sensor, &entry, session->root, error));
}

void start_abandon(struct collector *collector, struct session *session)
{
    run_log_close(&session->log, 0);
    store_forget_session(collector, session);
    session_free(collector, session);
}

static void add_provenance(struct fields *fields, const struct session *session)
{
    const struct message *facts = &session->facts;
    uint64_t watch = message_number(facts, TAG_WATCH, 0);
    AUTO_BUF struct buf patterns = {0};
    char name[SESSION_ID_SIZE];
    struct text pattern;

    fields_add_string(fields, "origin", session_origin_name(session));
    fields_add_string(fields, "cgroup", message_string(facts, TAG_CGROUP));
    fields_add_string(fields, "watch", watch ? session_id_format(watch, name) : NULL);
    fields_add_bool(fields, "partial", message_number(facts, TAG_PARTIAL, 0));
    for (size_t position = 0; message_next(facts, TAG_PATTERN, &position, &pattern);)
        buf_append(&patterns, pattern.data, pattern.size + 1);
    if (patterns.size)
        fields_add_list(fields, "patterns", (struct text){patterns.data, patterns.size});
}

static void announce_start(struct collector *collector, struct session *session,
                           const struct guard_report *report, struct text secret_variables)
{
    const struct message *facts = &session->facts;
    AUTO_FIELDS struct fields fields = {0};

    fields_add_list(&fields, "command", message_text(facts, TAG_COMMAND));
    if (message_number(facts, TAG_COMMAND_CUT, 0))
        fields_add_bool(&fields, "command_cut", true);
    fields_add_string(&fields, "cwd", message_string(facts, TAG_CWD));
    fields_add_string(&fields, "home", message_string(facts, TAG_HOME));
    fields_add_number(&fields, "pid", message_number(facts, TAG_PID, 0));
    fields_add_string(&fields, "user", session->user.name);
    fields_add_number(&fields, "caller_uid", session->caller);
    fields_add_string(&fields, "record", record_levels[session->live->record]);
    if (session->live->attempts)
        fields_add_bool(&fields, "record_attempts", true);
    add_provenance(&fields, session);
    fields_add_policies(&fields, session);
    fields_add_engine(&fields, collector, report);
    fields_add_list(&fields, "secret_variables", secret_variables);
    announce(collector, session, EVENT_START, SEVERITY_INFO, &fields,
             session->live->lobby                    ? "Watch started"
             : message_number(facts, TAG_PARTIAL, 0) ? "Session started; " PARTIAL_RECORD
                                                     : "Session started");
}

void start_publish(struct collector *collector, struct session *session,
                   struct guard_report *report)
{
    if (report->masks.count)
        strings_add(&report->gaps,
                    "guarded sockets are not masked, since picket did not launch it");
    if (sensor_info(collector->sensor)->engine == ENGINE_COMPAT &&
        message_number(&session->facts, TAG_PARTIAL, 0))
        strings_add(&report->gaps, "packets and DNS queries on sockets that were connected before "
                                   "the attach are not judged");
    session_register(collector, session, false);
    announce_start(collector, session, report, facts_secret_variables(&session->facts));
    store_save_session(collector, session);
}

static void reply_started(struct request *request, struct session *session,
                          const struct guard_report *report)
{
    struct buf *reply = &request->reply;

    admit_tell(request, session);
    message_put_number(reply, TAG_SESSION, session->id);
    message_put_number(reply, TAG_TOKEN, message_number(&session->facts, TAG_TOKEN, 0));
    message_put_number(reply, TAG_NESTED, session->parent != NULL);
    for (size_t i = 0; request->uid == 0 && i < report->masks.count; i++)
        message_put_string(reply, TAG_MASK, report->masks.items[i]);
    client_bind(request->client, session);
    client_send(request->collector, request->client, reply);
}

static int prepare(struct request *request, struct session *session, struct rulebook *own,
                   struct guard_report *report, struct drafts *grants)
{
    struct collector *collector = request->collector;
    int *log = &request->client->passed;
    int r = admit_session(request, session, own);
    struct pk_session entry = {.record = (uint8_t)r};

    if (message_number(&request->message, TAG_RECORD_ATTEMPTS, 0))
        entry.attempts = PK_ATTEMPTS_BY_OPTION;
    if (r < 0 || (*log >= 0 && (r = run_log_start(collector, session, log, request->error)) < 0) ||
        (r = load_layers(collector, session, &entry, report, request->error)) < 0 ||
        (r = allow_draft_start(request, session, grants)) < 0)
        return r;
    return take_slot(collector, session,
                     sensor_session_start(collector->sensor, &entry, request->client->watch.fd,
                                          session->root, request->error));
}

int request_start(struct request *request)
{
    struct collector *collector = request->collector;
    CLEANUP(guard_report_free) struct guard_report report = {0};
    CLEANUP(drafts_free) struct drafts grants = {0};
    AUTO_RULEBOOK struct rulebook *own = NULL;
    struct session *session = NULL;
    int r;

    message_begin(&request->reply, MESSAGE_STARTED);
    if ((r = admit_caller(request)) < 0 ||
        (r = rulebook_from_message(collector, &request->message, &own, request->error)) < 0 ||
        (r = make_session(request, own->policy, &session)) < 0)
        return r;
    r = prepare(request, session, own, &report, &grants);
    if (r < 0) {
        start_abandon(collector, session);
        return r;
    }
    if (request->uid != 0 && report.masks.count)
        strings_add(&report.gaps, "guarded sockets are not masked, since the launcher is not root");
    session_register(collector, session, false);
    announce_start(collector, session, &report, facts_secret_variables(&request->message));
    allow_finish_start(request, session, &grants);
    if (request->uid == 0)
        grant_masks_start(collector, session, &report.masks);
    store_save_session(collector, session);
    collect(collector);
    reply_started(request, session, &report);
    return REQUEST_KEPT;
}
