/* Replacing a policy in running sessions. All that can fail is done before any of them changes. */
#include <fcntl.h>

#include "daemon/announce.h"
#include "daemon/lobby.h"
#include "daemon/store.h"

struct change {
    struct session *session;
    unsigned index;
    struct layer layer; /* the new one, and after the swap the old */
    struct guard_report report;
};

struct changes {
    struct change *items;
    size_t count;
};

static void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        layer_release(&changes->items[i].layer);
        guard_report_free(&changes->items[i].report);
    }
    free(changes->items);
}

static uint32_t held_slot(const struct change *change)
{
    return PK_LAYER_SLOT(change->session->live->layers[change->index]);
}

/* Takes `layer`'s reference over. */
static int prepare(struct collector *collector, struct changes *changes, struct session *session,
                   unsigned index, struct layer layer, struct error *error)
{
    struct change *change = ARRAY_PUSH(changes->items, changes->count);
    int r;

    *change = (struct change){session, index, layer, {{0}, {0}}};
    /* So that the old slot is known, and is freed. */
    adopt_layers_of(collector, session);
    r = layer_compile(collector, session, &change->layer, NULL, error);
    if (r == 0)
        r = layer_guard(collector, session, &change->layer, &change->report, error);
    if (r == 0 && change->layer.compiled->slot != held_slot(change))
        r = sensor_policy_inherit(collector->sensor, change->layer.compiled->slot,
                                  held_slot(change), error);
    if (r < 0)
        error_prefix(error, "session %s", session->name);
    breathe(collector);
    return r;
}

static void swap_in(struct collector *collector, struct session *session,
                    const struct change *change, const char *cause)
{
    const struct layer *layer = session_layer(session, change->index);
    const struct policy *policy = layer->book->policy;
    AUTO_FIELDS struct fields fields = {0};
    AUTO_FREE char *message = xasprintf("policy '%s' is now in force (%s), %s", policy->name,
                                        layer_mode_name(layer), cause);

    sensor_session_set_layer(collector->sensor, session->slot, change->index, layer_word(layer));
    detect_session_set_layer(session->detect, change->index, policy);
    fields_add_string(&fields, "previous_hash", change->layer.book->policy->hash);
    fields_add_policies(&fields, session);
    fields_add_engine(&fields, collector, &change->report);
    announce(collector, session, EVENT_POLICY, SEVERITY_LOW, &fields, message);
    session_notice(collector, session, message);
}

static void commit(struct collector *collector, struct changes *changes, const char *cause)
{
    for (size_t done = 0; done < changes->count; done++) {
        struct change *change = &changes->items[done];
        struct session *owner = change->session;
        struct layer incoming = change->layer;
        uint32_t old_slot = held_slot(change);
        struct error error;

        change->layer = owner->layers[change->index];
        owner->layers[change->index] = incoming;
        owner->stale_layers &= ~(1U << change->index);
        /* Saved first, so that the next collector finishes what a crash cuts short. */
        store_save_session(collector, owner);
        for (size_t i = 0; i < collector->session_count; i++) {
            struct session *session = collector->sessions[i];

            if (session->phase == PHASE_RUNNING && session_is_under(session, owner))
                swap_in(collector, session, change, cause);
        }
        /* Again, for the files that were moved since. */
        if (incoming.compiled->slot != old_slot &&
            sensor_policy_inherit(collector->sensor, incoming.compiled->slot, old_slot, &error) < 0)
            announce_status(collector, owner, SEVERITY_HIGH, "scan_failed", "%s", error.message);
        breathe(collector);
    }
}

static int prepare_governed(struct collector *collector, struct rulebook *book,
                            struct changes *changes, struct error *error)
{
    int r = rulebook_check(collector, book, error);

    for (size_t i = 0; r == 0 && i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];
        const struct layer *old = &session->layers[0];

        if (session->in_kernel && session->phase == PHASE_RUNNING && old->governing &&
            old->book != book)
            r = prepare(collector, changes, session, 0,
                        (struct layer){rulebook_share(book), NULL, old->mode, true, false}, error);
    }
    return r;
}

static void govern(struct collector *collector, struct rulebook *book, struct changes *changes,
                   const char *cause)
{
    AUTO_RULEBOOK struct rulebook *previous = collector->governing;
    AUTO_FIELDS struct fields fields = {0};
    AUTO_FREE char *message =
        xasprintf("the administrator's policy is now '%s', %s", book->policy->name, cause);

    collector->governing = rulebook_share(book);
    commit(collector, changes, cause);
    if (!previous || previous == book)
        return;
    fields_add_string(&fields, "previous_hash", previous->policy->hash);
    fields_add_string(&fields, "mode", book->policy->audit ? "audit" : "enforce");
    fields_add_number(&fields, "sessions", changes->count);
    announce(collector, NULL, EVENT_POLICY, SEVERITY_LOW, &fields, message);
    say("%s", message);
}

/* An applied policy stands until the configured one changes, so logrotate's SIGHUP keeps it. */
static int load_applied(struct collector *collector, const struct rulebook *configured,
                        struct rulebook **out, struct error *error)
{
    AUTO_BUF struct buf bytes = {0};
    struct message saved;
    int r = store_read(collector, APPLIED_FILE, MESSAGE_SAVED_POLICY, &bytes, &saved, error);

    if (r == -ENOENT ||
        (r == 0 && !text_equal(message_text(&saved, TAG_HASH), text_of(configured->policy->hash))))
        return 0;
    if (r == 0)
        r = rulebook_from_message(collector, &saved, out, error);
    if (r < 0)
        error_prefix(error,
                     "the applied policy will not load (remove %s/" APPLIED_FILE
                     " to go back to the configured one)",
                     collector->state.path);
    return r;
}

int governing_load(struct collector *collector, const struct config *config, struct error *error)
{
    CLEANUP(changes_free) struct changes changes = {0};
    AUTO_RULEBOOK struct rulebook *configured = NULL;
    AUTO_RULEBOOK struct rulebook *applied = NULL;
    struct policy *policy = NULL;
    int r = config_load_policy(config, &policy, error);

    if (r < 0)
        return r;
    configured = rulebook_of(collector, policy);
    if ((r = load_applied(collector, configured, &applied, error)) < 0 ||
        (r = prepare_governed(collector, applied ?: configured, &changes, error)) < 0)
        return r;
    if (!applied)
        unlinkat(collector->state.fd, APPLIED_FILE, 0);
    govern(collector, applied ?: configured, &changes,
           applied ? "as root applied it" : "from the daemon's configuration");
    rulebook_drop(&collector->configured);
    collector->configured = take_ptr(configured);
    return 0;
}

void daemon_reload(struct collector *collector)
{
    CLEANUP(config_free) struct config fresh = {0};
    struct config *config = &collector->config;
    struct error error;

    if (config_load(collector->flags, collector->cwd, &fresh, &error) < 0 ||
        config_check_watches(&fresh, &error) < 0 || governing_load(collector, &fresh, &error) < 0) {
        announce_status(collector, NULL, SEVERITY_MEDIUM, "reload_failed",
                        "the old configuration and policy stay: %s", error.message);
        return;
    }
    config->policy = fresh.policy ? config_own(config, xstrdup(fresh.policy)) : NULL;
    config->record = fresh.record;
    config->sessions_per_user = fresh.sessions_per_user;
    config->heartbeat_seconds = fresh.heartbeat_seconds;
    collector->heartbeat_at =
        MIN_OF(collector->heartbeat_at, clock_ms() + 1000 * config->heartbeat_seconds);
    if (lobbies_configure(collector, &fresh, &error) < 0) {
        announce_status(collector, NULL, SEVERITY_MEDIUM, "reload_failed",
                        "the configuration was reloaded, but the old watches stay: %s",
                        error.message);
        return;
    }
    announce_status(
        collector, NULL, SEVERITY_INFO, "reloaded", "the configuration was reloaded%s%s",
        collector->governing == collector->configured
            ? ""
            : ", but the applied policy stays in force until 'picket policy apply --revert'",
        config->fixed_settings == fresh.fixed_settings
            ? ""
            : "; its changes to state, engine, ring_size, table_scale, metrics, journal, sinks or "
              "host_root wait for a restart");
}

static int apply_to_all(struct request *request, struct rulebook *book, const char *cause)
{
    struct collector *collector = request->collector;
    CLEANUP(changes_free) struct changes changes = {0};
    size_t others = 0;
    int r;

    if (!collector->is_daemon || request->uid != 0)
        return error_set(request->error, EPERM,
                         "only root can replace the administrator's policy, and only on a daemon; "
                         "--session ID replaces a session's own");
    if ((r = prepare_governed(collector, book, &changes, request->error)) < 0 ||
        (r = store_save_applied(collector, book, request->error)) < 0)
        return r;
    govern(collector, book, &changes, cause);
    for (size_t i = 0; i < collector->session_count; i++)
        others += !session_layer(collector->sessions[i], 0)->governing;
    message_printf(&request->reply, TAG_TEXT,
                   "the administrator's policy is now %.12s; running sessions changed: %zu\n",
                   book->policy->hash, changes.count);
    if (others)
        message_printf(&request->reply, TAG_NOTE,
                       "sessions that root started with a policy of their own keep it (%zu); "
                       "--session ID replaces it",
                       others);
    return 0;
}

static int apply_to_one(struct request *request, struct rulebook *book, const char *cause)
{
    struct collector *collector = request->collector;
    CLEANUP(changes_free) struct changes changes = {0};
    uint64_t mode = message_number(&request->message, TAG_MODE, MODE_OF_POLICY);
    struct session *session = NULL;
    int r = request_target(request, &session);

    if (r < 0)
        return r;
    if (request->uid != 0 && (request->uid != session->caller || session->pinned))
        return error_set(request->error, EPERM, "only root can replace a policy that root chose");
    if (request->uid != 0 && session_policy(session)->governing)
        return error_set(request->error, EPERM,
                         "session %s has only the administrator's policy, which is root's to "
                         "replace; a run with --policy has one of its own",
                         session->name);
    if (mode == MODE_OF_POLICY || mode > MODE_AUDIT)
        mode = session_policy(session)->mode;
    if ((r = rulebook_check(collector, book, request->error)) < 0 ||
        (r = prepare(collector, &changes, session, session->layer_count - 1,
                     (struct layer){rulebook_share(book), NULL, mode, false, false},
                     request->error)) < 0)
        return r;
    session->pinned = request->uid == 0;
    commit(collector, &changes, cause);
    message_printf(&request->reply, TAG_TEXT, "%s now has the policy %.12s (%s)\n", session->name,
                   book->policy->hash, layer_mode_name(session_policy(session)));
    return 0;
}

int request_revert(struct request *request)
{
    struct collector *collector = request->collector;
    CLEANUP(changes_free) struct changes changes = {0};
    int r;

    if (!collector->is_daemon || request->uid != 0)
        return error_set(request->error, EPERM,
                         "only root can go back to the configured policy, and only on a daemon");
    if ((r = prepare_governed(collector, collector->configured, &changes, request->error)) < 0)
        return r;
    if ((unlinkat(collector->state.fd, APPLIED_FILE, 0) < 0 && errno != ENOENT) ||
        fsync(collector->state.fd) < 0)
        return error_errno(request->error, errno, "cannot remove %s/" APPLIED_FILE,
                           collector->state.path);
    govern(collector, collector->configured, &changes, "as root went back to the configured one");
    message_printf(&request->reply, TAG_TEXT,
                   "the administrator's policy is the configured %.12s; running sessions changed: "
                   "%zu\n",
                   collector->configured->policy->hash, changes.count);
    collect(collector);
    return 0;
}

int request_apply(struct request *request)
{
    AUTO_FREE char *cause = xasprintf("applied by uid %u", request->uid);
    AUTO_RULEBOOK struct rulebook *book = NULL;
    int r = rulebook_from_message(request->collector, &request->message, &book, request->error);

    if (r == 0 && message_string(&request->message, TAG_TARGET))
        r = apply_to_one(request, book, cause);
    else if (r == 0)
        r = apply_to_all(request, book, cause);
    collect(request->collector);
    return r;
}
