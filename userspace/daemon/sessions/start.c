#include "daemon/sessions/start.h"

#include <sys/stat.h>

#include "base/list.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/prepare.h"
#include "daemon/sessions/store.h"
#include "detect/lists.h"
#include "launcher/agent_hooks.h"
#include "policy/launchers.h"
#include "sensor/engine/sessions.h"

static void add_path(struct strings *paths, const char *path)
{
    if (path)
        strings_add(paths, path);
}

static void add_own_files(struct session_spec *spec)
{
    const struct config *config = &collector.config;

    add_path(&spec->own_files, collector.binary);
    add_path(&spec->own_files, config->path);
    add_path(&spec->own_files, config->policy);
    add_path(&spec->own_files, sensor_info(collector.sensor)->pins);
    add_path(&spec->own_files, AGENT_HOOKS_FOLDER);
    add_path(&spec->own_secrets, collector.state.path);
    for (const struct sink_options *sink = config->sinks; sink < config->sinks + config->sink_count;
         sink++) {
        if (sink->kind == SINK_FILE && !starts_with(sink->file.path, "/dev/"))
            add_path(&spec->own_files, sink->file.path);
        for (size_t i = 0; i < sink->kafka.property_count; i++)
            add_path(&spec->own_secrets, sink->kafka.properties[i].file);
    }
}

struct session *start_draft(struct session_spec *spec, struct session *parent,
                            const struct policy *own, struct text command, int *root)
{
    AUTO_CACHED_POLICY struct cached_policy *profile =
        policy_cache_profile(own->agent ?: profile_for_arguments(command));
    struct session *draft;
    mode_t mode;

    do
        spec->id = session_id_random();
    while (session_find(spec->id));
    spec->parent = parent ? parent->id : 0;
    spec->boot_id = xstrdup(collector.host.boot_id.data);
    spec->root_file = file_identity(*root, &mode);
    if (profile && profile->policy->agent)
        spec->agent_profile = xstrdup(profile->policy->name);
    add_own_files(spec);
    draft = session_new(spec, parent);
    draft->root = take_fd(root);
    return draft;
}

void start_abandon(struct session **draft)
{
    if (!*draft)
        return;
    run_log_close(&(*draft)->log, 0);
    store_forget_session(*draft);
    session_free(take_ptr(*draft));
}

int start_prepare(struct session *draft, struct waiter *waiter, struct error *error)
{
    int waiting = 0;

    for (unsigned i = draft->inherited; i < draft->layer_count; i++) {
        int r = prepare_layer(draft, i, &draft->layers[i], PREPARE_NEW, waiter, error);

        if (r < 0 && r != WAITING)
            return r;
        waiting = waiting ?: r;
    }
    return waiting;
}

int start_enter(struct session *draft, struct pk_session entry, int socket,
                struct guard_report *report, struct error *error)
{
    int slot;

    entry.id = draft->id;
    entry.uid = draft->spec.uid;
    entry.layer_count = (uint8_t)draft->layer_count;
    entry.inherited_layers = (uint8_t)draft->inherited;
    for (unsigned i = 0; i < draft->inherited; i++)
        entry.layers[i] = draft->parent->live->layers[i];
    for (unsigned i = draft->inherited; i < draft->layer_count; i++) {
        prepare_end(&draft->layers[i], report);
        entry.layers[i] = layer_word(&draft->layers[i]);
    }
    draft->spec.time = clock_ns(CLOCK_REALTIME);
    slot = sensor_session_add(collector.sensor, &entry, &report->resolvers, socket, error);
    if (slot < 0)
        return slot;
    draft->slot = (uint32_t)slot;
    draft->live = sensor_session(collector.sensor, draft->slot);
    draft->in_kernel = true;
    return 0;
}

static void add_provenance(struct fields *fields, const struct session *session)
{
    const struct session_spec *spec = &session->spec;
    AUTO_BUF struct buf patterns = {0};
    char name[SESSION_ID_SIZE];

    fields_add_string(fields, FIELD_ORIGIN, session_origin_name(session));
    fields_add_string(fields, FIELD_CGROUP, spec->cgroup);
    fields_add_string(fields, FIELD_WATCH,
                      spec->watch ? session_id_format(spec->watch, name) : NULL);
    fields_add_bool(fields, FIELD_PARTIAL, spec->partial);
    for (size_t i = 0; i < spec->patterns.count; i++)
        list_add(&patterns, text_of(spec->patterns.items[i]));
    if (patterns.size)
        fields_add_list(fields, FIELD_PATTERNS, (struct text){patterns.data, patterns.size});
}

void start_announce(struct session *session, const struct guard_report *report)
{
    const struct session_spec *spec = &session->spec;
    AUTO_FIELDS struct fields fields = {0};

    session_register(session, false);
    fields_add_list(&fields, FIELD_COMMAND, buf_text(&spec->command));
    if (spec->command_cut)
        fields_add_bool(&fields, FIELD_COMMAND_CUT, true);
    fields_add_string(&fields, FIELD_CWD, spec->cwd);
    fields_add_string(&fields, FIELD_HOME, spec->home);
    fields_add_number(&fields, FIELD_PID, spec->pid);
    fields_add_string(&fields, FIELD_USER, session->user.name);
    fields_add_number(&fields, FIELD_CALLER_UID, session->spec.caller);
    fields_add_string(&fields, FIELD_RECORD, record_levels[session->live->record]);
    if (session->live->attempts)
        fields_add_bool(&fields, FIELD_RECORD_ATTEMPTS, true);
    add_provenance(&fields, session);
    fields_add_policies(&fields, session);
    fields_add_engine(&fields, report);
    fields_add_list(&fields, FIELD_SECRET_VARIABLES, buf_text(&spec->secret_variables));
    announce(session, EVENT_START, SEVERITY_INFO, &fields,
             session->live->holding ? "Watch started"
             : spec->partial        ? "Session started; " PARTIAL_RECORD
                                    : "Session started");
}

int start_empty(struct session *draft, struct pk_session entry, int folder, struct waiter *waiter,
                struct guard_report *report, struct error *error)
{
    struct stat network;
    int r;

    if (fstatat(folder, "ns/net", &network, 0) < 0)
        return error_errno(error, errno == ENOENT ? ESRCH : errno,
                           "cannot find the process's network");
    entry.net_namespace = (uint32_t)network.st_ino;
    if ((r = start_prepare(draft, waiter, error)) < 0 ||
        (r = start_enter(draft, entry, -1, report, error)) < 0)
        return r;
    if (report->masks.count)
        strings_add(&report->gaps,
                    "guarded sockets are not masked, since picket did not launch it");
    if (sensor_info(collector.sensor)->engine == ENGINE_COMPAT && draft->spec.partial)
        strings_add(&report->gaps, "packets and DNS queries on sockets that were connected before "
                                   "the attach are not judged");
    start_announce(draft, report);
    store_save_session(draft);
    return 0;
}
