/* Beginning, listing and ending watches on cgroups. */
#include "daemon/lobby.h"

#include <fcntl.h>

#include "base/json.h"
#include "base/strings.h"
#include "container/identify.h"
#include "daemon/admit.h"
#include "daemon/start.h"
#include "daemon/surroundings.h"
#include "ipc/link.h"
#include "ipc/watch_spec.h"
#include "sensor/arrivals.h"

#define WATCHES_HEADING                                                                            \
    "WATCH           FROM     SESSIONS  MODE     POLICY         WHILE DOWN  CGROUPS\n"

enum {
    PODS_MAX = 256,
};

int lobby_new(struct request *request, struct buf *facts, unsigned kind, struct session **out)
{
    struct collector *collector = request->collector;
    const char *host = host_root_of(collector);
    AUTO_CLOSE int root = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int self = open("/proc/self", O_PATH | O_CLOEXEC);
    CLEANUP(guard_report_free) struct guard_report report = {0};
    AUTO_RULEBOOK struct rulebook *own = NULL;
    struct session *lobby;
    struct message view;
    int r;

    if (root < 0)
        return error_errno(request->error, errno, "cannot open host_root %s", host);
    if ((r = rulebook_from_message(collector, &request->message, &own, request->error)) < 0)
        return r;
    message_put_number(facts, TAG_ORIGIN, ORIGIN_WATCH);
    message_put_number(facts, TAG_CALLER, request->uid);
    message_put_number(facts, TAG_UID, request->uid);
    message_put_number(facts, TAG_GID, request->uid ? request->client->peer.gid : 0);
    message_put_string(facts, TAG_HOST_ROOT, host);
    start_put_common(collector, facts, own->policy, text_of(""), root);
    view = message_view(facts);
    lobby = session_new(&view, NULL);
    lobby->root = take_fd(&root);
    if ((r = admit_session(request, lobby, own)) < 0 ||
        (r = start_empty(collector, lobby, r, kind, self, &report, request->error)) < 0) {
        start_abandon(collector, lobby);
        return r;
    }
    start_publish(collector, lobby, &report);
    *out = lobby;
    return 0;
}

void lobby_close(struct collector *collector, struct session *lobby)
{
    sensor_watch_remove(collector->sensor, lobby->id);
    sensor_unbind(collector->sensor, session_anchor(lobby), lobby->id);
    lobby->is_watching = false;
    wake_within(collector, 0);
}

static bool is_watch(const struct session *session)
{
    return session->is_watching && !session_anchor(session);
}

static bool has_patterns(const struct session *lobby, const struct strings *patterns)
{
    size_t count = 0;
    struct text pattern;

    for (size_t at = 0; message_next(&lobby->facts, TAG_PATTERN, &at, &pattern); count++) {
        if (!strings_have(patterns, pattern.data))
            return false;
    }
    return count == patterns->count;
}

static int check_spared(struct request *request, const struct strings *patterns)
{
    for (unsigned i = 0; i < PK_SPARED_COUNT; i++) {
        const char *spared = sensor_spared(request->collector->sensor, i);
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

static int put_pods(struct buf *facts, const struct request *request)
{
    unsigned count = 0;
    struct text pod;

    for (size_t at = 0; message_next(&request->message, TAG_POD, &at, &pod);) {
        if (++count > PODS_MAX)
            return error_set(request->error, E2BIG, "a watch may name %d pods", PODS_MAX);
        if (pod_pattern_check(pod.data, request->error) < 0)
            return -EINVAL;
        message_put_string(facts, TAG_POD, pod.data);
    }
    return 0;
}

/* `configured` is the hash of an entry in the configuration, or 0. */
static int watch_begin(struct request *request, uint64_t configured, struct session **out)
{
    struct collector *collector = request->collector;
    const struct message *spec = &request->message;
    uint64_t kind = message_number(spec, TAG_WHILE_DOWN, PK_LOBBY_CONFINE);
    CLEANUP(strings_free) struct strings patterns = {0};
    AUTO_BUF struct buf facts = {0};
    AUTO_FREE char *path = NULL;
    int r;

    if (kind < PK_LOBBY_CONFINE || kind > PK_LOBBY_IGNORE)
        return error_set(request->error, EPROTO, "the request has an unknown --while-down");
    message_begin(&facts, MESSAGE_SAVED_SESSION);
    if ((r = watch_patterns(spec, &patterns, request->error)) < 0 ||
        (r = watch_path(message_string(spec, TAG_CGROUP), &path, request->error)) < 0 ||
        (r = check_spared(request, &patterns)) < 0 || (r = put_pods(&facts, request)) < 0)
        return r;
    for (size_t i = 0; !configured && i < collector->session_count; i++) {
        const struct session *other = collector->sessions[i];

        if (is_watch(other) && has_patterns(other, &patterns))
            return error_set(request->error, EEXIST, "watch %s covers those cgroups already",
                             other->name);
    }
    message_put_string(&facts, TAG_CGROUP, *path ? path : "/");
    message_put_number(&facts, TAG_CONFIGURED, configured);
    for (size_t i = 0; i < patterns.count; i++)
        message_put_string(&facts, TAG_PATTERN, patterns.items[i]);
    if ((r = lobby_new(request, &facts, (unsigned)kind, out)) < 0 ||
        (r = sensor_watch_add(collector->sensor, (*out)->slot, &patterns, request->error)) < 0)
        return r;
    (*out)->is_watching = true;
    return 0;
}

int request_watch(struct request *request)
{
    struct session *lobby = NULL;
    AUTO_CLOSE int cgroup = -1;
    const char *path;
    int r;

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can watch a cgroup");
    if ((r = admit_caller(request)) < 0 || (r = watch_begin(request, 0, &lobby)) < 0)
        return r;
    arrivals_gather(request->collector);
    arrivals_settle(request->collector);
    collect(request->collector);
    path = message_string(&lobby->facts, TAG_CGROUP);
    cgroup = sensor_open_cgroup(path);
    if (cgroup < 0 && !strchr(path, '*'))
        message_printf(&request->reply, TAG_NOTE,
                       "there is no cgroup %s yet; it is watched from when it is made", path);
    admit_tell(request, lobby);
    request_put_outcome(request, lobby->id, "watching");
    return 0;
}

int request_unwatch(struct request *request)
{
    struct collector *collector = request->collector;
    const char *name = message_string(&request->message, TAG_TARGET) ?: "";
    struct session *found = NULL;
    AUTO_FREE char *path = NULL;
    size_t running = 0;
    int r;

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can end a watch");
    if (*name == '/' && (r = watch_path(name, &path, request->error)) < 0)
        return r;
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *lobby = collector->sessions[i];
        const char *own = path ? message_string(&lobby->facts, TAG_CGROUP) : lobby->name;

        if (!is_watch(lobby) || strcmp(own ?: "", !path ? name : *path ? path : "/") != 0)
            continue;
        if (found)
            return error_set(request->error, EINVAL, "%s has several watches; give the id of one",
                             name);
        found = lobby;
    }
    if (!found)
        return error_set(request->error, ENOENT, "there is no watch '%.200s'", name);
    if (collector->is_daemon && message_number(&found->facts, TAG_CONFIGURED, 0))
        return error_set(request->error, EPERM,
                         "watch %s is from the daemon's configuration; remove it there, and reload",
                         found->name);
    lobby_close(collector, found);
    arrivals_settle(collector);
    running = session_offspring(collector, found);
    if (running)
        message_printf(&request->reply, TAG_NOTE,
                       "its running sessions (%zu) stay confined until their processes exit",
                       running);
    request_put_outcome(request, found->id, "ended");
    return 0;
}

static void watch_as_json(struct buf *out, const struct collector *collector,
                          const struct session *lobby)
{
    struct text item;

    json_begin(out, NULL);
    json_put_string(out, "id", lobby->name);
    json_put_string(out, "cgroup", message_string(&lobby->facts, TAG_CGROUP));
    json_begin_list(out, "patterns");
    for (size_t at = 0; message_next(&lobby->facts, TAG_PATTERN, &at, &item);)
        json_put_string(out, NULL, item.data);
    json_end_list(out);
    json_begin_list(out, "pods");
    for (size_t at = 0; message_next(&lobby->facts, TAG_POD, &at, &item);)
        json_put_string(out, NULL, item.data);
    json_end_list(out);
    json_put_bool(out, "configured", message_number(&lobby->facts, TAG_CONFIGURED, 0));
    json_put_string(out, "policy", session_policy(lobby)->book->policy->name);
    json_put_string(out, "mode", session_mode_name(lobby));
    json_put_string(out, "record", record_levels[lobby->live->record]);
    json_put_string(out, "while_down", while_down_names[lobby->live->lobby - PK_LOBBY_CONFINE]);
    json_put_number(out, "sessions", session_offspring(collector, lobby));
    json_end(out);
}

static void watch_as_text(struct buf *out, const struct collector *collector,
                          const struct session *lobby)
{
    AUTO_BUF struct buf line = {0};
    struct text pattern;

    buf_printf(&line, "%-14s  %-7s  %8zu  %-7s  %-14.64s %-10s ", lobby->name,
               message_number(&lobby->facts, TAG_CONFIGURED, 0) ? "config" : "command",
               session_offspring(collector, lobby), session_mode_name(lobby),
               basename(session_policy(lobby)->book->policy->name),
               while_down_names[lobby->live->lobby - PK_LOBBY_CONFINE]);
    for (size_t at = 0; message_next(&lobby->facts, TAG_PATTERN, &at, &pattern);)
        buf_printf(&line, " %s", pattern.data);
    text_escape(out, line.data, line.size);
    buf_putc(out, '\n');
}

int request_watches(struct request *request)
{
    const struct collector *collector = request->collector;
    bool json = request->client->json;
    AUTO_BUF struct buf out = {0};

    if (request->uid != 0)
        return error_set(request->error, EPERM, "only root can list watches");
    buf_puts(&out, json ? "[" : WATCHES_HEADING);
    for (size_t i = 0; i < collector->session_count; i++) {
        if (is_watch(collector->sessions[i]))
            (json ? watch_as_json : watch_as_text)(&out, collector, collector->sessions[i]);
    }
    buf_puts(&out, json ? "]\n" : "");
    message_put(&request->reply, TAG_TEXT, out.data, out.size);
    return 0;
}

static struct session *find_configured(const struct collector *collector, uint64_t hash)
{
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *lobby = collector->sessions[i];

        if (is_watch(lobby) && message_number(&lobby->facts, TAG_CONFIGURED, 0) == hash)
            return lobby;
    }
    return NULL;
}

static int configure_one(struct collector *collector, const struct config_watch *watch,
                         struct session **out, struct error *error)
{
    struct request request = {.collector = collector, .error = error};
    AUTO_BUF struct buf spec = {0};
    struct message notes;
    uint64_t hash;
    int r = config_load_watch(watch, &spec, error);

    if (r < 0)
        return r;
    hash = table_key(table_key(0, spec.data, spec.size), host_root_of(collector),
                     strlen(host_root_of(collector))) |
           1;
    if ((*out = find_configured(collector, hash)))
        return 0;
    request.message = message_view(&spec);
    message_begin(&request.reply, MESSAGE_DONE);
    r = watch_begin(&request, hash, out);
    notes = message_view(&request.reply);
    if (r < 0)
        error_prefix(error, "the watch on %s", message_string(&request.message, TAG_CGROUP));
    else
        say_notes(&notes);
    buf_free(&request.reply);
    return r;
}

/* A changed watch is begun before the old one ends, so that nothing comes in between. */
int lobbies_configure(struct collector *collector, const struct config *config, struct error *error)
{
    CLEANUP(table_free) struct table wanted = {0};
    size_t before = collector->session_count;
    int r = 0;

    for (size_t i = 0; r == 0 && i < config->watch_count; i++) {
        struct session *lobby = NULL;

        if ((r = configure_one(collector, &config->watches[i], &lobby, error)) == 0)
            table_put(&wanted, lobby->id, lobby);
    }
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *lobby = collector->sessions[i];

        if (is_watch(lobby) && message_number(&lobby->facts, TAG_CONFIGURED, 0) &&
            (r < 0 ? i >= before : !table_get(&wanted, lobby->id)))
            lobby_close(collector, lobby);
    }
    if (r == 0 && collector->session_count > before)
        arrivals_gather(collector);
    return r;
}

int lobbies_attend(struct collector *collector, struct error *error)
{
    bool any = false;
    int r = sensor_attend(collector->sensor, collector->is_daemon, error);

    for (size_t i = 0; r == 0 && i < collector->session_count; i++) {
        struct session *lobby = collector->sessions[i];

        lobby->is_watching = lobby->live->lobby &&
                             (sensor_watch_exists(collector->sensor, lobby->id) ||
                              sensor_bound(collector->sensor, session_anchor(lobby)) == lobby->id);
        any |= lobby->is_watching && lobby->live->lobby == PK_LOBBY_IGNORE;
    }
    if (any)
        arrivals_gather(collector);
    return r;
}

void lobbies_leave(struct collector *collector)
{
    sensor_leave(collector->sensor);
    arrivals_settle(collector);
}
