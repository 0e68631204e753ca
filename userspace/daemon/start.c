/* The request that launches a session, and the steps that others share with it. */
#include "daemon/start.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"
#include "daemon/facts.h"
#include "daemon/store.h"
#include "policy/variables.h"

#define USER_POLICY_BYTES_MAX ((size_t)1 << 30)

/* Root outside any session: it is bound by no quota, and not by the administrator's policy. */
static bool is_administrator(const struct request *request)
{
    return request->uid == 0 && !request->within;
}

int start_check_caller(const struct request *request)
{
    const struct collector *collector = request->collector;
    const char *running = engine_name(sensor_info(collector->sensor)->engine);
    const char *wanted = message_string(&request->message, TAG_ENGINE) ?: "auto";

    if (!collector->is_daemon && request->uid != 0 && !request->within)
        return error_set(request->error, EPERM,
                         "no daemon is running on %s: use sudo, or have root start 'picket daemon'",
                         collector->state.path);
    if (strcmp(wanted, "auto") != 0 && strcmp(wanted, running) != 0)
        return error_set(request->error, EBUSY,
                         "the collector on %s runs the %s engine, not %.16s; wait for it to end, "
                         "or use another --state",
                         collector->state.path, running, wanted);
    if (collector->unguarded)
        return error_set(request->error, EAGAIN,
                         "files cannot be guarded now: the responder has died and will not start");
    if (request->within && (request->within->frozen || request->within->killed))
        return error_set(request->error, EPERM, "the enclosing session is frozen or killed");
    return 0;
}

static int check_quota(const struct request *request, const struct session *new)
{
    const struct collector *collector = request->collector;
    size_t count = 0;
    size_t bytes = 0;

    if (is_administrator(request))
        return 0;
    for (size_t i = 0; i < collector->session_count; i++) {
        const struct session *session = collector->sessions[i];

        if (session->caller != new->caller || (session->caller == 0 && !session->parent))
            continue;
        count++;
        for (unsigned layer = session->inherited; layer < session->layer_count; layer++)
            bytes += layer_bytes(&session->layers[layer]);
    }
    if (count >= collector->config.sessions_per_user)
        return error_set(request->error, EDQUOT,
                         "uid %u has %zu sessions, and sessions_per_user allows no more",
                         new->caller, count);
    if (bytes >= USER_POLICY_BYTES_MAX)
        return error_set(request->error, EDQUOT, "the policies of uid %u take over %zu MiB",
                         new->caller, USER_POLICY_BYTES_MAX >> 20);
    return 0;
}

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
                      const char *command, int root)
{
    AUTO_RULEBOOK struct rulebook *profile =
        rulebook_from_profile(collector, own->agent ?: policy_profile_for(command));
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

static void put_identity(struct buf *facts, const struct request *request)
{
    const struct message *message = &request->message;
    bool chooses = request->uid == 0;
    uint64_t token = 0;

    getrandom(&token, sizeof(token), 0);
    message_put_number(facts, TAG_TOKEN, token);
    message_put_number(facts, TAG_PARENT, request->within ? request->within->id : 0);
    message_put_number(facts, TAG_CALLER, request->uid);
    message_put_number(facts, TAG_UID,
                       chooses ? message_number(message, TAG_UID, 0) : request->uid);
    message_put_number(facts, TAG_GID,
                       chooses ? message_number(message, TAG_GID, 0) : request->client->peer.gid);
    message_put_number(facts, TAG_PID, request->pid);
    message_put_number(facts, TAG_LAUNCHER, parent_pid(request->pid));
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
    r = facts_from_request(&facts, &request->message, request->error);
    if (r < 0)
        return r;
    put_identity(&facts, request);
    start_put_common(request->collector, &facts, own,
                     message_string(&request->message, TAG_COMMAND), root);
    if (request->client->passed >= 0)
        run_log_note(&facts, request->client->passed);
    view = message_view(&facts);
    *out = session_new(&view, request->within);
    (*out)->root = take_fd(&root);
    return 0;
}

static void add_layer(struct session *session, struct rulebook *book, enum mode_choice mode,
                      bool governing)
{
    session->layers[session->layer_count++] =
        (struct layer){.book = rulebook_share(book), .mode = mode, .governing = governing};
}

/*
 * On a daemon, a run that names no policy gets the administrator's in place of the default one. An
 * ordinary user who names one gets both.
 */
static int choose_layers(struct request *request, struct session *session, struct rulebook *own)
{
    struct rulebook *governing = request->within ? NULL : request->collector->governing;
    uint64_t mode = message_number(&request->message, TAG_MODE, MODE_OF_POLICY);
    bool implied = message_number(&request->message, TAG_IMPLIED, 0);

    if (mode > MODE_AUDIT)
        return error_set(request->error, EPROTO, "the request has an unknown mode");
    if (session->layer_count == PK_LAYERS_MAX)
        return error_set(request->error, E2BIG,
                         "runs are nested too deeply: a session may have %d policies",
                         PK_LAYERS_MAX);
    if (governing && implied) {
        add_layer(session, governing,
                  request->uid == 0 || mode == MODE_ENFORCE ? mode : MODE_OF_POLICY, true);
        return 0;
    }
    if (governing && request->uid != 0)
        add_layer(session, governing, MODE_OF_POLICY, true);
    add_layer(session, own, mode, false);
    return rulebook_check(request->collector, own, request->error);
}

static int choose_record(struct request *request)
{
    const char *name = message_string(&request->message, TAG_RECORD);
    int usual = request->collector->config.record;
    int least = request->within ? request->within->live->record : request->uid ? usual : 0;
    int level = 0;

    if (!name)
        return MAX_OF(usual, least);
    while (record_levels[level] && strcmp(record_levels[level], name) != 0)
        level++;
    if (!record_levels[level])
        return error_set(request->error, EPROTO, "the request has an unknown --record");
    if (level < least)
        message_printf(&request->reply, TAG_NOTE, "recording %s, as %s does", record_levels[least],
                       request->within ? "the enclosing session" : "the administrator's daemon");
    return MAX_OF(level, least);
}

int start_admit(struct request *request, struct session *session, struct rulebook *own)
{
    return check_quota(request, session) ?: choose_layers(request, session, own)
                                         ?: choose_record(request);
}

void start_yield_to_sandbox(struct session *session, const char *runtime,
                            struct guard_report *report)
{
    for (unsigned i = 0; i < session->layer_count; i++) {
        struct layer *layer = &session->layers[i];

        if (layer->mode == MODE_OF_POLICY && (session->caller == 0 || !layer->governing))
            layer->mode = MODE_AUDIT;
    }
    if (strcmp(session_mode_name(session), "audit") == 0)
        *ARRAY_PUSH(report->gaps.items, report->gaps.count) = xasprintf(
            "%s does on the host what the tamper rules deny, so this session only audits", runtime);
}

static int load_layers(struct collector *collector, struct session *session,
                       struct pk_session *entry, struct guard_report *report, struct error *error)
{
    entry->id = session->id;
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

static void tell_of_engine(struct request *request)
{
    const struct sensor_info *info = sensor_info(request->collector->sensor);
    const char *wanted = message_string(&request->message, TAG_ENGINE) ?: "auto";

    if (info->engine == ENGINE_COMPAT && strcmp(wanted, "auto") == 0 && !request->within)
        message_printf(&request->reply, TAG_NOTE,
                       "using the weaker compat engine ('picket doctor' lists its gaps): %s",
                       *info->fallback ? info->fallback : "the running collector has that one");
}

/* So that a denial under --mode audit, or of a rule that is off, is no surprise. */
static void tell_of_layers(struct request *request, const struct session *session)
{
    const struct layer *own = session_policy(session);
    bool asks_audit = message_number(&request->message, TAG_MODE, 0) == MODE_AUDIT;

    for (unsigned i = 0; i < session->layer_count; i++) {
        const struct layer *layer = session_layer(session, i);

        if (layer_audits(layer) || (layer->book == own->book && !asks_audit))
            continue;
        message_printf(&request->reply, TAG_NOTE,
                       "%s policy '%s' is enforced too; this run can only tighten it",
                       layer->governing ? "the administrator's" : "the enclosing session's",
                       layer->book->policy->name);
    }
    if (own->governing && layer_audits(own) && !asks_audit)
        message_put_string(&request->reply, TAG_NOTE,
                           "the administrator's policy is in audit mode, so nothing is denied");
}

void start_tell(struct request *request, const struct session *session)
{
    tell_of_engine(request);
    tell_of_layers(request, session);
}

static void reply_started(struct request *request, struct session *session,
                          const struct guard_report *report)
{
    struct buf *reply = &request->reply;

    start_tell(request, session);
    message_put_number(reply, TAG_SESSION, session->id);
    message_put_number(reply, TAG_TOKEN, message_number(&session->facts, TAG_TOKEN, 0));
    message_put_number(reply, TAG_NESTED, session->parent != NULL);
    for (size_t i = 0; request->uid == 0 && i < report->masks.count; i++)
        message_put_string(reply, TAG_MASK, report->masks.items[i]);
    client_bind(request->client, session);
    client_send(request->collector, request->client, reply);
}

static int prepare(struct request *request, struct session *session, struct rulebook *own,
                   struct guard_report *report)
{
    struct collector *collector = request->collector;
    int *log = &request->client->passed;
    int r = start_admit(request, session, own);
    struct pk_session entry = {.record = (uint8_t)r};

    if (message_number(&request->message, TAG_RECORD_ATTEMPTS, 0))
        entry.attempts = PK_ATTEMPTS_BY_OPTION;
    if (r < 0 || (*log >= 0 && (r = run_log_start(collector, session, log, request->error)) < 0) ||
        (r = load_layers(collector, session, &entry, report, request->error)) < 0)
        return r;
    return take_slot(collector, session,
                     sensor_session_start(collector->sensor, &entry, request->client->watch.fd,
                                          session->root, request->error));
}

int request_start(struct request *request)
{
    struct collector *collector = request->collector;
    CLEANUP(guard_report_free) struct guard_report report = {0};
    AUTO_RULEBOOK struct rulebook *own = NULL;
    struct session *session = NULL;
    int r;

    message_begin(&request->reply, MESSAGE_STARTED);
    if ((r = start_check_caller(request)) < 0 ||
        (r = rulebook_from_message(collector, &request->message, &own, request->error)) < 0 ||
        (r = make_session(request, own->policy, &session)) < 0)
        return r;
    r = prepare(request, session, own, &report);
    if (r < 0) {
        start_abandon(collector, session);
        return r;
    }
    if (request->uid != 0 && report.masks.count)
        *ARRAY_PUSH(report.gaps.items, report.gaps.count) =
            xstrdup("guarded sockets are not masked, since the launcher is not root");
    session_register(collector, session, false);
    announce_start(collector, session, &report, facts_secret_variables(&request->message));
    store_save_session(collector, session);
    collect(collector);
    reply_started(request, session, &report);
    return REQUEST_KEPT;
}
