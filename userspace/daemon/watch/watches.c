#include "daemon/watch/watches.h"

#include <fcntl.h>

#include "base/json.h"
#include "container/identify.h"
#include "daemon/config/watches.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/start.h"
#include "daemon/watch/pending.h"
#include "ipc/link.h"
#include "ipc/policy_message.h"
#include "ipc/watch_spec.h"
#include "sensor/attach.h"

#define WATCHES_HEADING                                                                            \
    "WATCH           FROM     SESSIONS  MODE     POLICY         WHILE DOWN  CGROUPS\n"

enum {
    PODS_MAX = 256,
    POLL_MS = 5,
    SETTLE_MS = 30000,
};

static bool is_watch(const struct session *session)
{
    return session->is_watching && !session->spec.anchor;
}

static bool has_patterns(const struct session *holding, const struct strings *patterns)
{
    const struct strings *own = &holding->spec.patterns;

    for (size_t i = 0; i < own->count; i++) {
        if (!strings_have(patterns, own->items[i]))
            return false;
    }
    return own->count == patterns->count;
}

static int check_spared(struct request *request, const struct strings *patterns)
{
    for (unsigned i = 0; i < PK_SPARED_COUNT; i++) {
        const char *spared = sensor_exempt_cgroup(collector.sensor, i);
        const char *whose = i == PK_SPARED_INIT ? "pid 1" : "picket itself";

        if (!spared || !watch_covers(patterns, spared))
            continue;
        if (patterns->count == 1 && strcmp(patterns->items[0], spared) == 0)
            return error_set(request->error, EINVAL, "%s is the cgroup of %s", spared, whose);
        message_printf(&request->reply, TAG_NOTE, "%s is left out, as the cgroup of %s", spared,
                       whose);
    }
    return 0;
}

static int read_pods(struct strings *out, const struct request *request)
{
    unsigned count = 0;
    struct text pod;

    for (size_t at = 0; message_next(&request->message, TAG_POD, &at, &pod);) {
        if (++count > PODS_MAX)
            return error_set(request->error, E2BIG, "a watch may name %d pods", PODS_MAX);
        if (pod_pattern_check(pod.data, request->error) < 0)
            return -EINVAL;
        strings_add(out, pod.data);
    }
    return 0;
}

/* `configured` is the hash of an entry in the configuration, or 0. */
static int watch_begin(struct request *request, uint64_t configured, struct session **out)
{
    const struct message *message = &request->message;
    uint64_t kind = message_number(message, TAG_WHILE_DOWN, PK_HOLDING_CONFINE);
    CLEANUP(strings_free) struct strings patterns = {0};
    AUTO_SPEC struct session_spec spec = {.configured = configured};
    AUTO_FREE char *path = NULL;
    int r;

    if (kind < PK_HOLDING_CONFINE || kind > PK_HOLDING_IGNORE)
        return error_set(request->error, EPROTO, "the request has an unknown --while-down");
    if ((r = watch_patterns(message, &patterns, request->error)) < 0 ||
        (r = watch_path(message_string(message, TAG_CGROUP), &path, request->error)) < 0 ||
        (r = check_spared(request, &patterns)) < 0 || (r = read_pods(&spec.pods, request)) < 0)
        return r;
    for (const struct session *other = session_first(); !configured && other; other = other->next) {
        if (is_watch(other) && has_patterns(other, &patterns))
            return error_set(request->error, EEXIST, "watch %s covers those cgroups already",
                             other->name);
    }
    spec.cgroup = xstrdup(*path ? path : "/");
    for (size_t i = 0; i < patterns.count; i++)
        strings_add(&spec.patterns, patterns.items[i]);
    if ((r = holding_new(request, &spec, (unsigned)kind, out)) < 0 ||
        (r = sensor_watch_add(collector.sensor, (*out)->slot, &patterns, request->error)) < 0)
        return r;
    (*out)->is_watching = true;
    return 0;
}

int request_watch(struct request *request)
{
    struct session *holding = NULL;
    AUTO_CLOSE int cgroup = -1;
    const char *path;
    int r;

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can watch a cgroup");
    if (!request->subject) {
        if ((r = admit_caller(request)) < 0 || (r = watch_begin(request, 0, &holding)) < 0)
            return r;
        request->subject = holding->id;
        request->deadline = clock_ms() + SETTLE_MS;
        pending_gather();
        pending_settle();
    }
    if (!(holding = session_find(request->subject)))
        return error_set(request->error, ENOENT, "the watch has been ended already");
    /* The reply waits until the processes that were running have their sessions. */
    if (pending_is_busy(holding->id) && clock_ms() < request->deadline)
        return waiter_retry(request->waiter, POLL_MS);
    intake_store();
    path = holding->spec.cgroup;
    cgroup = sensor_open_cgroup(path);
    if (cgroup < 0 && !strchr(path, '*'))
        message_printf(&request->reply, TAG_NOTE,
                       "there is no cgroup %s yet; it is watched from when it is made", path);
    admit_tell(request, holding);
    request_put_outcome(request, holding->name, "watching");
    return 0;
}

int request_unwatch(struct request *request)
{
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    struct session *found = NULL;
    AUTO_FREE char *path = NULL;
    size_t running = 0;
    int r;

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can end a watch");
    if (*name == '/' && (r = watch_path(name, &path, request->error)) < 0)
        return r;
    for (struct session *holding = session_first(); holding; holding = holding->next) {
        const char *own = path ? holding->spec.cgroup : holding->name;

        if (!is_watch(holding) || strcmp(own ?: "", !path ? name : *path ? path : "/") != 0)
            continue;
        if (found)
            return error_set(request->error, EINVAL, "%s has several watches; give the id of one",
                             name);
        found = holding;
    }
    if (!found)
        return error_set(request->error, ENOENT, "there is no watch '%.200s'", name);
    if (collector.is_daemon && found->spec.configured)
        return error_set(request->error, EPERM,
                         "watch %s is from the daemon's configuration; remove it there, and reload",
                         found->name);
    holding_close(found);
    pending_settle();
    running = sessions_of_watch(found);
    if (running)
        message_printf(&request->reply, TAG_NOTE,
                       "its running sessions (%zu) stay confined until their processes exit",
                       running);
    request_put_outcome(request, found->name, "ended");
    return 0;
}

static void watch_as_json(struct buf *out, const struct session *holding)
{
    json_begin(out, NULL);
    json_put_string(out, "id", holding->name);
    json_put_string(out, "cgroup", holding->spec.cgroup);
    json_begin_list(out, "patterns");
    for (size_t i = 0; i < holding->spec.patterns.count; i++)
        json_put_string(out, NULL, holding->spec.patterns.items[i]);
    json_end_list(out);
    json_begin_list(out, "pods");
    for (size_t i = 0; i < holding->spec.pods.count; i++)
        json_put_string(out, NULL, holding->spec.pods.items[i]);
    json_end_list(out);
    json_put_bool(out, "configured", holding->spec.configured);
    json_put_string(out, "policy", session_policy(holding)->cached->policy->name);
    json_put_string(out, "mode", session_mode_name(holding));
    json_put_string(out, "record", record_levels[holding->live->record]);
    json_put_string(out, "while_down",
                    while_down_names[holding->live->holding - PK_HOLDING_CONFINE]);
    json_put_number(out, "sessions", sessions_of_watch(holding));
    json_end(out);
}

static void watch_as_text(struct buf *out, const struct session *holding)
{
    AUTO_BUF struct buf line = {0};

    buf_printf(&line, "%-14s  %-7s  %8zu  %-7s  %-14.64s %-10s ", holding->name,
               holding->spec.configured ? "config" : "command", sessions_of_watch(holding),
               session_mode_name(holding), basename(session_policy(holding)->cached->policy->name),
               while_down_names[holding->live->holding - PK_HOLDING_CONFINE]);
    for (size_t i = 0; i < holding->spec.patterns.count; i++)
        buf_printf(&line, " %s", holding->spec.patterns.items[i]);
    text_escape(out, line.data, line.size);
    buf_putc(out, '\n');
}

int request_watches(struct request *request)
{
    bool json = request->json;
    AUTO_BUF struct buf out = {0};

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can list watches");
    buf_puts(&out, json ? "[" : WATCHES_HEADING);
    for (struct session *session = session_first(); session; session = session->next) {
        if (is_watch(session))
            (json ? watch_as_json : watch_as_text)(&out, session);
    }
    buf_puts(&out, json ? "]\n" : "");
    message_put(&request->reply, TAG_TEXT, out.data, out.size);
    return 0;
}

static struct session *find_configured(uint64_t hash)
{
    for (struct session *holding = session_first(); holding; holding = holding->next) {
        if (is_watch(holding) && holding->spec.configured == hash)
            return holding;
    }
    return NULL;
}

/* Makes the request that root would have sent for this watch. */
static int load_configured(struct watches_change *change, const struct config_watch *watch,
                           struct error *error)
{
    struct message options = message_view(&watch->spec);
    struct policy *policy = NULL;
    int r = config_load_watch(watch, &policy, error);

    if (r < 0)
        return r;
    message_begin(&change->message, MESSAGE_WATCH);
    message_put_all(&change->message, &options);
    message_put_policy(&change->message, policy);
    message_put_number(&change->message, TAG_IMPLIED, !watch->policy && !watch->profile);
    change->request.message = message_view(&change->message);
    change->request.policy.cached = policy_cache_add(policy);
    return 0;
}

static int configure_one(struct watches_change *change, const struct config_watch *watch)
{
    const char *host = config_host_root(&collector.config);
    struct request *request = &change->request;
    int r = request->policy.cached ? 0 : load_configured(change, watch, request->error);
    struct session *holding;
    struct message notes;
    uint64_t hash;

    if (r < 0)
        return r;
    hash = table_key(table_key(0, change->message.data, change->message.size), host, strlen(host));
    if (!(holding = find_configured(hash | 1))) {
        message_begin(&request->reply, MESSAGE_DONE);
        r = watch_begin(request, hash | 1, &holding);
        if (r < 0 && r != WAITING)
            error_prefix(request->error, "the watch on %s",
                         message_string(&request->message, TAG_CGROUP));
        if (r < 0)
            return r;
        notes = message_view(&request->reply);
        say_notes(&notes);
        table_put(&change->begun, holding->id, change);
    }
    table_put(&change->wanted, holding->id, change);
    request_clear(request);
    return 0;
}

/* A changed watch is begun before the old one ends, so that nothing comes in between. */
int watches_configure(struct watches_change *change, const struct config *config,
                      struct waiter *waiter, struct error *error)
{
    int r = 0;

    change->request.waiter = waiter;
    change->request.error = error;
    while (change->done < config->watch_count &&
           (r = configure_one(change, &config->watches[change->done])) == 0)
        change->done++;
    if (r == WAITING)
        return r;
    for (struct session *holding = session_first(); holding; holding = holding->next) {
        bool ends = r < 0 ? table_get(&change->begun, holding->id) != NULL
                          : !table_get(&change->wanted, holding->id);

        if (is_watch(holding) && holding->spec.configured && ends)
            holding_close(holding);
    }
    if (r == 0 && change->begun.count)
        pending_gather();
    return r;
}

void watches_change_free(struct watches_change *change)
{
    request_clear(&change->request);
    buf_free(&change->message);
    table_free(&change->wanted);
    table_free(&change->begun);
    *change = (struct watches_change){0};
}

int watches_resume(struct error *error)
{
    bool any = false;
    int r = sensor_watching_begin(collector.sensor, collector.is_daemon, error);

    for (struct session *holding = session_first(); r == 0 && holding; holding = holding->next) {
        holding->is_watching =
            holding->live->holding &&
            (sensor_watch_exists(collector.sensor, holding->id) ||
             sensor_bound(collector.sensor, holding->spec.anchor) == holding->id);
        any |= holding->is_watching && holding->live->holding == PK_HOLDING_IGNORE;
    }
    if (any)
        pending_gather();
    return r;
}

static int make_draft(struct request *request, struct session_spec *spec)
{
    const char *host = config_host_root(&collector.config);
    AUTO_CLOSE int root = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r;

    if (root < 0)
        return error_errno(request->error, errno, "cannot open host_root %s", host);
    if ((r = request_load_policy(request)) < 0)
        return r;
    spec->origin = ORIGIN_WATCH;
    spec->caller = spec->uid = request->uid;
    spec->gid = request->uid ? request->gid : 0;
    spec->host_root = xstrdup(host);
    request->draft = start_draft(spec, NULL, request->policy.cached->policy, text_of(""), &root);
    return 0;
}

int holding_new(struct request *request, struct session_spec *spec, unsigned kind,
                struct session **out)
{
    AUTO_CLOSE int self = open("/proc/self", O_PATH | O_CLOEXEC);
    CLEANUP(guard_report_free) struct guard_report report = {0};
    int r;

    if ((!request->draft && (r = make_draft(request, spec)) < 0) ||
        (r = admit_draft(request)) < 0 ||
        (r = start_empty(request->draft, (struct pk_session){.record = (uint8_t)r, .holding = kind},
                         self, request->waiter, &report, request->error)) < 0)
        return r;
    *out = take_ptr(request->draft);
    return 0;
}

void holding_close(struct session *holding)
{
    sensor_watch_remove(collector.sensor, holding->id);
    sensor_unbind(collector.sensor, holding->spec.anchor, holding->id);
    holding->is_watching = false;
    loop_wake_within(0);
}
