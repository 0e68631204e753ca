#include "daemon/sessions/session.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/user_lookup.h"
#include "detect/lists.h"

enum {
    NOTICE_INTERVAL_MS = 200,
    NOTICE_BURST = 200,
};

static struct {
    struct session *first;
    struct table by_id;
} sessions;

struct session *session_new(struct session_spec *spec, struct session *parent)
{
    struct session *session = xcalloc(1, sizeof(*session));

    session->spec = *spec;
    session->id = spec->id;
    session_id_format(session->id, session->name);
    session->user =
        (struct user){.uid = spec->uid, .gid = spec->gid, .name = xasprintf("%u", spec->uid)};
    session->root = session->log.file = -1;
    session->parent = parent;
    session->inherited = session->layer_count = parent ? parent->layer_count : 0;
    *spec = (struct session_spec){0};
    return session;
}

struct user_query {
    struct outcome outcome;
    struct user_lookup *lookup;
};

static void on_user(void *context, int result, struct user user, const struct error *error)
{
    struct session *session = context;

    if (result == 0) {
        user_free(&session->user);
        session->user = user;
        session->user_known = true;
    }
    outcome_end(&session->user_query->outcome, result, error);
}

int session_look_up_user(struct session *session, struct waiter *waiter, struct error *error)
{
    struct user_query *query = session->user_query;

    if (session->user_known)
        return 0;
    if (!query) {
        query = session->user_query = xcalloc(1, sizeof(*query));
        outcome_begin(&query->outcome, waiter);
        query->lookup = user_lookup_start(session->spec.uid, session->spec.gid, on_user, session);
    }
    return outcome_result(&query->outcome, error);
}

static char *copy_or_null(const char *string)
{
    return string ? xstrdup(string) : NULL;
}

void session_wait_for_user(struct session *session)
{
    static struct waiter nobody_waits;
    struct error ignored;

    for (const struct session *other = sessions.first; other && !session->user_known;
         other = other->next) {
        struct user user = other->user;

        if (!other->user_known || other->spec.uid != session->spec.uid ||
            other->spec.gid != session->spec.gid)
            continue;
        user.groups = xmemdup(user.groups, user.group_count * sizeof(gid_t));
        user.name = xstrdup(user.name);
        user.home = copy_or_null(user.home);
        user.shell = copy_or_null(user.shell);
        user_free(&session->user);
        session->user = user;
        session->user_known = true;
    }
    if (session_look_up_user(session, &nobody_waits, &ignored) == WAITING)
        user_lookup_wait(session->user_query->lookup);
}

/* If the clock was set back, a child is older than its parent, and must still come after it. */
static bool comes_before(const struct session *a, const struct session *b)
{
    return a->inherited != b->inherited ? a->inherited < b->inherited : a->spec.time < b->spec.time;
}

void session_register(struct session *session, bool adopted)
{
    struct event_session shared = collector.host;
    struct ingest_session_spec spec = {.owner = session,
                                       .session = &shared,
                                       .live = session->live,
                                       .parent = session->parent ? session->parent->ingest : NULL,
                                       .adopted = adopted};
    struct session **at = &sessions.first;
    size_t depth = 0;

    shared.id = session->id;
    shared.uid = session->user.uid;
    shared.host = false;
    shared.boot_id = text_of(session->spec.boot_id);
    shared.agent = text_of(session_agent(session));
    shared.workload = session_workload(session);
    for (const struct session *above = session->parent;
         above && depth < ARRAY_SIZE(shared.ancestors); above = above->parent)
        shared.ancestors[depth++] = above->id;
    for (unsigned i = 0; i < session->layer_count; i++)
        spec.layers[i] = session_layer(session, i)->cached->policy;
    session->ingest = ingest_session_open(collector.ingest, &spec);
    if (session->parent)
        session->parent->children++;
    while (*at && !(adopted && comes_before(session, *at)))
        at = &(*at)->next;
    session->next = *at;
    *at = session;
    table_put(&sessions.by_id, session->id, session);
}

static void unregister(struct session *session)
{
    struct session **at = &sessions.first;

    while (*at != session)
        at = &(*at)->next;
    *at = session->next;
    table_remove(&sessions.by_id, session->id);
    ingest_session_free(session->ingest);
    if (session->parent)
        session->parent->children--;
}

void session_free(struct session *session)
{
    if (session->ingest)
        unregister(session);
    if (session->launcher)
        client_unbind(session->launcher);
    for (unsigned i = 0; i < PK_LAYERS_MAX; i++)
        layer_release(&session->layers[i]);
    run_log_close(&session->log, 0);
    account_dispose(account_of(session->spec.caller, session->parent != NULL), &session->log.file);
    free(session->log.trouble);
    close_fd(&session->root);
    if (!session->in_kernel)
        free(session->live);
    grants_free(&session->grants);
    if (session->user_query && session->user_query->outcome.result == WAITING)
        user_lookup_cancel(session->user_query->lookup);
    free(session->user_query);
    user_free(&session->user);
    spec_free(&session->spec);
    free(session);
}

size_t session_count(void)
{
    return sessions.by_id.count;
}

struct session *session_first(void)
{
    return sessions.first;
}

struct session *session_find(uint64_t id)
{
    return table_get(&sessions.by_id, id);
}

const struct layer *session_layer(const struct session *session, unsigned index)
{
    while (index < session->inherited)
        session = session->parent;
    return &session->layers[index];
}

const struct layer *session_policy(const struct session *session)
{
    return session_layer(session, session->layer_count - 1);
}

const char *session_mode_name(const struct session *session)
{
    for (unsigned i = 0; i < session->layer_count; i++) {
        if (!layer_audits(session_layer(session, i)))
            return "enforce";
    }
    return "audit";
}

const char *session_agent(const struct session *session)
{
    return session_policy(session)->cached->policy->agent ?: session->spec.agent_profile;
}

struct workload session_workload(const struct session *session)
{
    while (session->parent && !session->spec.workload.size)
        session = session->parent;
    return workload_unpack(buf_text(&session->spec.workload));
}

const char *session_origin_name(const struct session *session)
{
    static const char *const names[] = {[ORIGIN_RUN] = "run",
                                        [ORIGIN_PID] = "pid",
                                        [ORIGIN_CGROUP] = "cgroup",
                                        [ORIGIN_HOOK] = "oci-hook",
                                        [ORIGIN_WATCH] = "watch"};

    return names[session->spec.origin];
}

bool session_is_silent(const struct session *session)
{
    return session->spec.origin == ORIGIN_WATCH && session->spec.anchor;
}

bool session_has_every_home(const struct session *session)
{
    return session->spec.origin > ORIGIN_PID || session->spec.enclosed;
}

bool session_is_shown(const struct session *session)
{
    return !session->live->holding || session_tasks(session) || session->frozen;
}

size_t sessions_shown(void)
{
    size_t count = 0;

    for (struct session *session = session_first(); session; session = session->next)
        count += session_is_shown(session);
    return count;
}

size_t sessions_of_watch(const struct session *holding)
{
    size_t count = 0;

    for (struct session *session = session_first(); session; session = session->next)
        count += session->phase == PHASE_RUNNING && session->spec.watch == holding->id;
    return count;
}

uint64_t session_tasks(const struct session *session)
{
    return __atomic_load_n(&session->live->tasks, __ATOMIC_ACQUIRE);
}

struct session *session_outermost_of(struct session *session)
{
    while (session->parent)
        session = session->parent;
    return session;
}

bool session_is_under(const struct session *session, const struct session *ancestor)
{
    while (session && session != ancestor)
        session = session->parent;
    return session != NULL;
}

void session_notice(struct session *session, const char *line)
{
    const uint64_t burst_ms = NOTICE_BURST * NOTICE_INTERVAL_MS;
    uint64_t now = clock_ms();
    AUTO_BUF struct buf notice = {0};

    if (!session->launcher)
        return;
    session->notice_clock = MAX_OF(session->notice_clock, now);
    if (session->notice_clock - now >= burst_ms || client_is_behind(session->launcher)) {
        session->notices_dropped++;
        return;
    }
    session->notice_clock += NOTICE_INTERVAL_MS;
    message_begin(&notice, MESSAGE_NOTICE);
    message_put_string(&notice, TAG_TEXT, line);
    client_send(session->launcher, &notice);
}

void session_interrupt(struct session *session, const char *line)
{
    AUTO_BUF struct buf notice = {0};

    if (!session->launcher)
        return;
    message_begin(&notice, MESSAGE_NOTICE);
    message_put_string(&notice, TAG_TEXT, line);
    message_put_number(&notice, TAG_FORCE, 1);
    client_send(session->launcher, &notice);
}

char *session_frozen_sentence(const struct session *session)
{
    const struct session *outermost = session;

    while (outermost->parent && outermost->parent->frozen)
        outermost = outermost->parent;
    return xasprintf("session %s is frozen%s; '%spicket thaw %s%s' lets it go on", session->name,
                     session->frozen_by_fault ? " because picket's responder died" : "",
                     outermost->frozen == FROZEN_BY_ROOT ? "sudo " : "", outermost->name,
                     collector.state_option);
}

uint64_t file_identity(int fd, mode_t *mode)
{
    struct statx info;

    *mode = 0;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &info) < 0)
        return 0;
    *mode = info.stx_mode;
    return table_key((uint64_t)info.stx_dev_major << 32 | info.stx_dev_minor, &info.stx_ino,
                     sizeof(info.stx_ino));
}
