#include "daemon/sessions/prepare.h"

#include <fcntl.h>

#include "base/pack.h"
#include "sensor/labels/policies.h"
#include "sensor/labels/scans.h"

enum step {
    STEP_COMPILE,
    STEP_LOAD,
    STEP_SCAN,
    STEP_SCAN_HOST,
    STEP_GUARD_LOG,
    STEP_INHERIT,
};

/* The callbacks touch only this, so the layer may move meanwhile. */
struct preparation {
    enum step next;
    struct outcome outcome; /* of the last step that began */
    struct policy_job *job;
    struct sensor_scan *scan;

    struct compiled *wanted;
    struct guard_report report;
    uint32_t inherited_from; /* a slot, or UINT32_MAX */
};

static void add_new(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

/* Returns a null-terminated array, for free(), that borrows the strings. */
static char **array_of(const struct policy_sources *first, const struct strings *rest)
{
    char **items = NULL;
    size_t count = 0;

    for (size_t i = 0; first && i < first->count; i++)
        *ARRAY_PUSH(items, count) = first->items[i].name;
    for (size_t i = 0; i < rest->count; i++)
        *ARRAY_PUSH(items, count) = rest->items[i];
    *ARRAY_PUSH(items, count) = NULL;
    return items;
}

static void on_compiled(void *context, int result, struct compiled_policy tables,
                        const struct error *error)
{
    struct preparation *preparation = context;

    preparation->job = NULL;
    preparation->wanted->tables = tables;
    outcome_end(&preparation->outcome, result, error);
}

static void start_compile(struct preparation *preparation, const struct session *session)
{
    const struct policy *policy = preparation->wanted->cached->policy;
    const struct session_spec *spec = &session->spec;
    /* A shipped profile, so that no user's policy decides whom the administrator's excepts. */
    AUTO_CACHED_POLICY struct cached_policy *agent =
        policy->agent ? NULL : policy_cache_profile(spec->agent_profile);
    AUTO_FREE char **variables = array_of(NULL, &spec->variables);
    AUTO_FREE char **files = array_of(&policy->sources, &spec->own_files);
    AUTO_FREE char **secrets = array_of(NULL, &spec->own_secrets);
    struct policy_context context = {.uid = spec->uid,
                                     .homes = {spec->home, session->user.home, spec->image_home},
                                     .every_home = session_has_every_home(session),
                                     .environment = variables,
                                     .agent_of = agent ? agent->policy : NULL,
                                     .own_files = files,
                                     .own_secrets = secrets};

    memcpy(context.seed, sensor_info(collector.sensor)->seed, sizeof(context.seed));
    preparation->job = policy_compile_start(policy, &context, spec->uid, on_compiled, preparation);
}

/* Packs all that start_compile() reads of a session. */
static void pack_context(struct buf *out, const struct session *session)
{
    const struct session_spec *spec = &session->spec;

    pack_number(out, spec->uid);
    pack_number(out, session_has_every_home(session));
    pack_string(out, spec->home);
    pack_string(out, session->user.home);
    pack_string(out, spec->image_home);
    pack_string(out, spec->agent_profile);
    pack_strings(out, &spec->variables);
    pack_strings(out, &spec->own_files);
    pack_strings(out, &spec->own_secrets);
}

static int compile(const struct session *session, struct layer *layer, const uint32_t *held)
{
    struct compiled *wanted = layer->preparation->wanted = xcalloc(1, sizeof(*wanted));

    wanted->uid = session->spec.uid;
    wanted->enclosure = session->spec.enclosed ? session->id : 0;
    wanted->cached = cached_policy_share(layer->cached);
    pack_context(&wanted->context, session);
    if ((layer->compiled = compiled_find(wanted, held)))
        return 0;
    start_compile(layer->preparation, session);
    return WAITING;
}

static void on_scanned(void *context, int result, const struct guard_report *report,
                       const struct error *error)
{
    struct preparation *preparation = context;

    preparation->scan = NULL;
    if (result >= 0 && report)
        add_new(&preparation->report.gaps, &report->gaps);
    outcome_end(&preparation->outcome, result, error);
}

/* Masks and resolvers count only from the session's own root folder. */
static void on_root_scanned(void *context, int result, const struct guard_report *report,
                            const struct error *error)
{
    struct preparation *preparation = context;

    if (result >= 0) {
        add_new(&preparation->report.masks, &report->masks);
        preparation->report.resolvers = report->resolvers;
    }
    on_scanned(context, result, report, error);
}

static const struct user *scanning_user(const struct session *session)
{
    static const struct user root;

    return session->spec.caller == 0 && session_has_every_home(session) ? &root : &session->user;
}

static int scan_root(const struct session *session, const struct layer *layer, bool is_new)
{
    struct guard_request request = {.user = scanning_user(session),
                                    .root = session->root,
                                    .read_resolvers = is_new && !session->parent};
    const char *places[] = {session->spec.cwd, session->spec.home, session->user.home};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (places[i] && (!count || strcmp(places[i], request.search[count - 1]) != 0))
            request.search[count++] = places[i];
    }
    layer->preparation->scan = sensor_scan_start(collector.sensor, layer->compiled->slot, &request,
                                                 on_root_scanned, layer->preparation);
    return WAITING;
}

/* For a container the host's files are labelled too, so that one that is mounted in is guarded. */
static int scan_host(const struct session *session, const struct layer *layer, struct error *error)
{
    const char *host = session->spec.host_root ?: "/";
    AUTO_CLOSE int root = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct guard_request request = {.user = scanning_user(session), .root = root};

    if (root < 0)
        return error_errno(error, errno, "cannot open host_root %s", host);
    layer->preparation->scan = sensor_scan_start(collector.sensor, layer->compiled->slot, &request,
                                                 on_scanned, layer->preparation);
    return WAITING;
}

static int guard_log(const struct session *session, const struct layer *layer, struct error *error)
{
    if (session->log.file < 0 || session->spec.log_shared)
        return 0;
    return sensor_policy_guard_log(collector.sensor, layer->compiled->slot, session->log.file,
                                   error);
}

/* It runs again if another request has replaced the session's layer since the last time. */
static int inherit(const struct layer *layer, uint32_t held)
{
    struct preparation *preparation = layer->preparation;

    if (held == layer->compiled->slot || held == preparation->inherited_from)
        return 0;
    preparation->inherited_from = held;
    preparation->scan = sensor_inherit_start(collector.sensor, layer->compiled->slot, held,
                                             on_scanned, preparation);
    return WAITING;
}

static int take_step(const struct session *session, unsigned index, struct layer *layer,
                     enum prepare_purpose purpose, struct error *error)
{
    uint32_t held = purpose == PREPARE_NEW ? 0 : PK_LAYER_SLOT(session->live->layers[index]);
    const uint32_t *adoptable = purpose == PREPARE_ADOPT ? &held : NULL;
    struct preparation *preparation = layer->preparation;

    switch (preparation->next) {
    case STEP_COMPILE:
        return compile(session, layer, adoptable);
    case STEP_LOAD:
        if (layer->compiled)
            return 0;
        return compiled_load(&preparation->wanted, adoptable, &layer->compiled, error);
    case STEP_SCAN:
        return scan_root(session, layer, purpose == PREPARE_NEW);
    case STEP_SCAN_HOST:
        return session->spec.enclosed ? scan_host(session, layer, error) : 0;
    case STEP_GUARD_LOG:
        return guard_log(session, layer, error);
    default:
        return purpose == PREPARE_NEW ? 0 : inherit(layer, held);
    }
}

int prepare_layer(struct session *session, unsigned index, struct layer *layer,
                  enum prepare_purpose purpose, struct waiter *waiter, struct error *error)
{
    struct preparation *preparation = layer->preparation;
    int r = session_look_up_user(session, waiter, error);

    if (r < 0)
        return r;
    if (!preparation) {
        preparation = layer->preparation = xcalloc(1, sizeof(*preparation));
        preparation->inherited_from = UINT32_MAX;
    }
    for (bool was_last = false; !preparation->outcome.result && !was_last;) {
        struct outcome *outcome = outcome_begin(&preparation->outcome, waiter);

        outcome->result = take_step(session, index, layer, purpose, &outcome->error);
        was_last = preparation->next == STEP_INHERIT;
        preparation->next += !was_last;
    }
    return outcome_result(&preparation->outcome, error);
}

void prepare_end(struct layer *layer, struct guard_report *report)
{
    AUTO_FREE struct preparation *preparation = take_ptr(layer->preparation);

    if (!preparation)
        return;
    if (preparation->job)
        policy_job_cancel(preparation->job);
    if (preparation->scan)
        sensor_scan_cancel(preparation->scan);
    if (preparation->wanted)
        compiled_free(preparation->wanted);
    if (report) {
        /* A mask denies in any mode, so a layer that audits has none. */
        if (!layer_audits(layer))
            add_new(&report->masks, &preparation->report.masks);
        add_new(&report->gaps, &preparation->report.gaps);
        report->resolvers = preparation->report.resolvers;
    }
    guard_report_free(&preparation->report);
}
