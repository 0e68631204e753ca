#include "daemon/sessions/adopt.h"

#include <fcntl.h>
#include <glob.h>

#include "daemon/sessions/announce.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/prepare.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/store.h"
#include "daemon/sessions/swaps.h"
#include "journal/reader.h"
#include "sensor/engine/sessions.h"
#include "sensor/engine/upkeep.h"
#include "sensor/labels/finds.h"
#include "sensor/labels/policies.h"

enum {
    LAUNCHER_GRACE_MS = 30000,
    FILTERED_PASSES_MAX = 8,
    AT_ONCE_MAX = 4,
    POLL_MS = 5,
    RECHECK_MS = 100,
};

static struct {
    struct waiter waiter;
    bool finished;
} adoption;

/* How far the clock may have been set back during a session, for it still to be replayed whole. */
#define CLOCK_SLACK_NS (7 * 86400 * NS_PER_SECOND)

/* A session that only the kernel knows has an empty `file`. */
struct saved {
    struct buf bytes;
    struct message file; /* borrows from `bytes` */
    struct session_spec spec;
    uint32_t slot;
    bool in_kernel;
};

static bool find_slot(uint64_t id, uint32_t *slot)
{
    for (*slot = 0; *slot < PK_SESSIONS_MAX; ++*slot) {
        if (sensor_session(collector.sensor, *slot)->id == id)
            return true;
    }
    return false;
}

/* Root counts as the caller, so that nobody else can replace a policy of unknown origin. */
static void spec_from_kernel(uint64_t id, struct saved *saved)
{
    const struct pk_session *live = sensor_session(collector.sensor, saved->slot);

    spec_free(&saved->spec);
    saved->spec = (struct session_spec){.id = id,
                                        .boot_id = xstrdup(collector.host.boot_id.data),
                                        .uid = live->uid,
                                        .gid = NOBODY_ID,
                                        .caller = 0};
    if (live->parent_slot != saved->slot && live->parent_slot < PK_SESSIONS_MAX)
        saved->spec.parent = sensor_session(collector.sensor, live->parent_slot)->id;
    saved->file = (struct message){0};
}

static bool load(uint64_t id, struct saved *saved)
{
    char name[SESSION_ID_SIZE];
    AUTO_FREE char *path = xasprintf(SESSIONS_FOLDER "/%s", session_id_format(id, name));
    struct error error = {"its file is damaged"};
    struct message spec;

    saved->in_kernel = find_slot(id, &saved->slot);
    if (store_read(path, MESSAGE_SAVED_SESSION, &saved->bytes, &saved->file, &error) == 0 &&
        message_parse(message_text(&saved->file, TAG_SPEC), &spec, NULL) > 0 &&
        spec_decode(&spec, &saved->spec, &error) == 0 && saved->spec.id == id)
        return true;
    announce_status(NULL, SEVERITY_MEDIUM, "session_unknown",
                    "the details of session %s are lost%s: %s", name,
                    saved->in_kernel ? ", but it stays confined and recorded" : "", error.message);
    unlinkat(collector.state.fd, path, 0);
    if (saved->in_kernel)
        spec_from_kernel(id, saved);
    return saved->in_kernel;
}

/* Returns null if the sources are missing, or no longer load. */
static struct cached_policy *load_policy(const struct message *layer, uid_t uid)
{
    CLEANUP(policy_load_free) struct policy_load load = {0};
    struct error ignored;

    if (policy_cache_load(&load, layer, uid, &adoption.waiter, &ignored) == WAITING)
        policy_job_wait(load.job);
    return take_ptr(load.cached);
}

/* If a policy is not known, the kernel's copy stays as it is, and `default` names its rules. */
static void load_layers(struct session *session, const struct saved *saved)
{
    unsigned count = saved->in_kernel ? session->live->layer_count : PK_LAYERS_MAX;
    size_t position = 0;

    while (session->layer_count < MIN_OF(count, PK_LAYERS_MAX)) {
        struct layer *layer = &session->layers[session->layer_count];
        struct message message = {0};
        struct text bytes;

        if (!message_next(&saved->file, TAG_LAYER, &position, &bytes) && !saved->in_kernel &&
            session->layer_count > session->inherited)
            break;
        if (message_parse(bytes, &message, NULL) > 0)
            layer->cached = load_policy(&message, session->spec.uid);
        layer->mode = MIN_OF(message_number(&message, TAG_MODE, MODE_OF_POLICY), MODE_AUDIT);
        layer->administrator = message_number(&message, TAG_ADMINISTRATOR, 0);
        layer->unknown = !layer->cached;
        if (layer->unknown) {
            layer->cached = policy_cache_profile("default");
            layer->mode = session->live->layers[session->layer_count] & PK_LAYER_AUDIT
                              ? MODE_AUDIT
                              : MODE_ENFORCE;
        }
        session->layer_count++;
    }
}

static struct session *adopt(uint64_t id, unsigned depth)
{
    struct session *session = session_find(id);
    struct saved saved = {0};

    if (!session && id && depth < PK_LAYERS_MAX && load(id, &saved)) {
        session = session_new(&saved.spec, adopt(saved.spec.parent, depth + 1));
        session->slot = saved.slot;
        session->in_kernel = saved.in_kernel;
        session->live = saved.in_kernel ? sensor_session(collector.sensor, saved.slot)
                                        : xcalloc(1, sizeof(*session->live));
        session->live->id = id;
        session->frozen = message_number(&saved.file, TAG_FROZEN, FROZEN_NOT);
        session->frozen_by_fault = message_number(&saved.file, TAG_FROZEN_BY_FAULT, 0);
        session->pinned = message_number(&saved.file, TAG_PINNED, 0);
        if (saved.in_kernel)
            session->launcher_due = clock_ms() + LAUNCHER_GRACE_MS;
        grants_load(&session->grants, &saved.file);
        /* Grants that were lost with a file could not be listed or revoked, so they end. */
        if (!session_outermost_of(session)->grants.count && saved.in_kernel)
            sensor_session_use_grants(collector.sensor, saved.slot, 0);
        load_layers(session, &saved);
        session_register(session, true);
    }
    spec_free(&saved.spec);
    buf_free(&saved.bytes);
    return session;
}

/* Adopts the sessions that have such a file, or else removes the files that have no session. */
static void visit_files(const char *prefix, bool adopts)
{
    AUTO_FREE char *pattern = xasprintf("%s*", prefix);
    CLEANUP(globfree) glob_t found = {0};
    uint64_t id;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!session_id_parse(found.gl_pathv[i] + strlen(prefix), &id))
            continue;
        if (adopts)
            adopt(id, 0);
        else if (!session_find(id))
            unlink(found.gl_pathv[i]);
    }
}

static void replay(const struct journal_filter *filter)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct event *event = NULL;
    struct error error;
    int r;

    if (journal_reader_open(".", filter, &reader, &error) < 0)
        return;
    while ((r = journal_read(reader, &event, &error)) > 0 || r == -EBADMSG) {
        struct session *session = r > 0 ? session_find(event->session->id) : NULL;

        if (!session)
            continue;
        if (!session->in_kernel)
            session->live->sequence = MAX_OF(session->live->sequence, event->sequence);
        if (event->type == EVENT_STOP)
            session->phase = PHASE_STOPPED;
        ingest_session_replay(session->ingest, event);
    }
}

/* A pass for one session skips most blocks unread. For many sessions, one whole pass is cheaper. */
static void replay_all(void)
{
    uint64_t from = UINT64_MAX;

    for (const struct session *session = session_first(); session; session = session->next) {
        from = MIN_OF(from, session->spec.time);
        if (session_count() <= FILTERED_PASSES_MAX && !session->parent)
            replay(&(struct journal_filter){.session = session->id});
    }
    if (session_count() > FILTERED_PASSES_MAX)
        replay(&(struct journal_filter){.from = from - MIN_OF(from, CLOCK_SLACK_NS)});
}

static bool is_adopted(const struct pk_member *member, const void *unused)
{
    (void)unused;
    return session_find(member->session) != NULL;
}

/* Members may have entered sandboxes, so look for one that still has the first root folder. */
static void find_roots(void)
{
    AUTO_FREE struct pk_member *members = NULL;
    struct error error;
    int count = members_list(is_adopted, NULL, &members, &error);

    if (count < 0)
        warnings_add(SENSOR_SCAN_FAILED, error.message);
    for (int i = 0; i < count; i++) {
        struct session *session = session_find(members[i].session);
        AUTO_FREE char *path = xasprintf("/proc/%u/root", members[i].tid);
        AUTO_CLOSE int root = session->root < 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
        mode_t mode;

        if (root >= 0 && file_identity(root, &mode) == session->spec.root_file)
            session->root = take_fd(&root);
    }
    for (struct session *session = session_first(); session; session = session->next) {
        if (session->root < 0)
            session->root = open(session->spec.host_root ?: "/", O_PATH | O_CLOEXEC);
    }
}

/* The slot changes if an upgrade changed the shipped rules, or a crash cut an apply short. */
static int resume_layer(struct session *session, unsigned index, struct error *error)
{
    CLEANUP(guard_report_free) struct guard_report report = {0};
    struct layer *layer = &session->layers[index];
    uint32_t held = PK_LAYER_SLOT(session->live->layers[index]);
    int r;

    if (layer->unknown)
        return error_set(error, ENOENT, "its sources are lost, or no longer load");
    if ((r = prepare_layer(session, index, layer, PREPARE_ADOPT, &adoption.waiter, error)) < 0)
        return r;
    prepare_end(layer, &report);
    for (size_t i = 0; i < report.gaps.count; i++)
        announce_status(session, SEVERITY_MEDIUM, "scan_failed", "%s", report.gaps.items[i]);
    for (const struct session *below = session_first(); below; below = below->next) {
        if (below->in_kernel && session_is_under(below, session))
            sensor_session_set_layer(collector.sensor, below->slot, index, layer_word(layer));
    }
    swap_copy_labels(session, layer, held);
    return 0;
}

/* Returns whether the session still has a layer that is unscanned. */
static bool resume_layers(struct session *session)
{
    bool is_empty = !session_tasks(session) && !session->children && !session->live->holding;
    struct error error;

    if (!session->unscanned)
        return false;
    for (unsigned i = session->inherited; i < session->layer_count; i++) {
        int r = !is_empty && session->unscanned >> i & 1 ? resume_layer(session, i, &error) : 0;

        if (r == WAITING)
            continue;
        session->unscanned &= ~(1U << i);
        prepare_end(&session->layers[i], NULL);
        if (r == 0)
            continue;
        session->stale_layers |= 1U << i;
        announce_status(session, SEVERITY_HIGH, "policy_stale",
                        "a policy stays in force as the kernel has it, and files that appear "
                        "are no longer labelled for it: %s",
                        error.message);
    }
    return session->unscanned;
}

int adopt_await(struct session *session, struct waiter *waiter)
{
    bool waits = false;

    for (; session; session = session->parent)
        waits |= resume_layers(session);
    return waits ? waiter_retry(waiter, POLL_MS) : 0;
}

void adopt_advance(void)
{
    unsigned waiting = 0;

    if (adoption.finished || !waiter_take_turn(&adoption.waiter))
        return;
    for (struct session *session = session_first(); session && waiting < AT_ONCE_MAX;
         session = session->next)
        waiting += resume_layers(session);
    adoption.finished = !waiting;
    if (adoption.finished)
        sensor_policy_sweep(collector.sensor);
    else /* The sessions that are waited for may end, which cancels their callbacks. */
        waiter_retry(&adoption.waiter, RECHECK_MS);
}

bool adopt_is_finished(void)
{
    return adoption.finished;
}

static void resume(struct session *session)
{
    AUTO_FIELDS struct fields fields = {0};

    session_wait_for_user(session);
    run_log_resume(session);
    run_log_want(&session->log);
    if (!session->in_kernel || session->phase != PHASE_RUNNING)
        return;
    session->unscanned = (uint8_t)((1U << session->layer_count) - (1U << session->inherited));
    fields_add_string(&fields, FIELD_STATUS, "adopted");
    fields_add_policies(&fields, session);
    announce(session, EVENT_STATUS, SEVERITY_INFO, &fields, "A new collector adopted the session");
}

void adopt_sessions(void)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++)
        adopt(sensor_session(collector.sensor, slot)->id, 0);
    visit_files(SESSIONS_FOLDER "/", true);
    visit_files(CURSORS_FOLDER "/" RUN_CURSOR_PREFIX, false);
    if (session_count()) {
        replay_all();
        find_roots();
    }
    for (struct session *session = session_first(); session; session = session->next)
        resume(session);
    /* If the responder has died too, sessions must not run on while they are scanned. */
    responder_maintain();
    if (session_count())
        kills_expect();
}
