#include "daemon/session.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/client.h"

enum {
    NOTICE_INTERVAL_MS = 200,
    NOTICE_BURST = 200,
};

struct session *session_new(const struct message *facts, struct session *parent)
{
    struct session *session = xcalloc(1, sizeof(*session));

    message_begin(&session->saved, MESSAGE_SAVED_SESSION);
    message_put_all(&session->saved, facts);
    session->facts = message_view(&session->saved);
    session->id = message_number(facts, TAG_SESSION, 0);
    session_id_format(session->id, session->name);
    user_by_uid((uid_t)message_number(facts, TAG_UID, 0), (gid_t)message_number(facts, TAG_GID, 0),
                &session->user);
    session->caller = (uid_t)message_number(facts, TAG_CALLER, 0);
    session->root = session->log.file = -1;
    session->parent = parent;
    session->inherited = session->layer_count = parent ? parent->layer_count : 0;
    return session;
}

void session_register(struct collector *collector, struct session *session, bool adopted)
{
    struct event_session shared = collector->host;
    struct detect_session_spec spec = {.owner = session,
                                       .session = &shared,
                                       .live = session->live,
                                       .parent = session->parent ? session->parent->detect : NULL,
                                       .adopted = adopted};
    size_t depth = 0;

    shared.id = session->id;
    shared.uid = session->user.uid;
    shared.host = false;
    shared.boot_id = message_text(&session->facts, TAG_BOOT);
    shared.agent = text_of(session_agent(session));
    shared.workload = session_workload(session);
    for (const struct session *above = session->parent;
         above && depth < ARRAY_SIZE(shared.ancestors); above = above->parent)
        shared.ancestors[depth++] = above->id;
    for (unsigned i = 0; i < session->layer_count; i++)
        spec.layers[i] = session_layer(session, i)->book->policy;
    session->detect = detect_session_open(collector->detect, &spec);
    if (session->parent)
        session->parent->children++;
    *ARRAY_PUSH(collector->sessions, collector->session_count) = session;
    table_put(&collector->by_id, session->id, session);
}

static void unregister(struct collector *collector, struct session *session)
{
    size_t i = 0;

    while (collector->sessions[i] != session)
        i++;
    collector->session_count--;
    memmove(collector->sessions + i, collector->sessions + i + 1,
            (collector->session_count - i) * sizeof(struct session *));
    table_remove(&collector->by_id, session->id);
    detect_session_free(session->detect);
    if (session->parent)
        session->parent->children--;
}

void session_free(struct collector *collector, struct session *session)
{
    if (session->detect)
        unregister(collector, session);
    if (session->launcher)
        session->launcher->session = NULL;
    for (unsigned i = 0; i < PK_LAYERS_MAX; i++)
        layer_release(&session->layers[i]);
    run_log_close(&session->log, 0);
    account_dispose(account_of(&collector->accounts, session->caller, session->parent != NULL),
                    &session->log.file);
    free(session->log.trouble);
    close_fd(&session->root);
    if (!session->in_kernel)
        free(session->live);
    grants_free(&session->grants);
    user_free(&session->user);
    buf_free(&session->saved);
    free(session);
}

struct session *session_find(const struct collector *collector, uint64_t id)
{
    return table_get(&collector->by_id, id);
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
    return session_policy(session)->book->policy->agent
               ?: message_string(&session->facts, TAG_AGENT_PROFILE);
}

struct workload session_workload(const struct session *session)
{
    while (session->parent && !message_text(&session->facts, TAG_WORKLOAD).size)
        session = session->parent;
    return workload_unpack(message_text(&session->facts, TAG_WORKLOAD));
}

enum origin session_origin(const struct session *session)
{
    return MIN_OF(message_number(&session->facts, TAG_ORIGIN, ORIGIN_RUN), ORIGIN_WATCH);
}

const char *session_origin_name(const struct session *session)
{
    static const char *const names[] = {[ORIGIN_RUN] = "run",
                                        [ORIGIN_PID] = "pid",
                                        [ORIGIN_CGROUP] = "cgroup",
                                        [ORIGIN_HOOK] = "oci-hook",
                                        [ORIGIN_WATCH] = "watch"};

    return names[session_origin(session)];
}

uint64_t session_anchor(const struct session *session)
{
    return message_number(&session->facts, TAG_ANCHOR, 0);
}

bool session_is_silent(const struct session *session)
{
    return session_origin(session) == ORIGIN_WATCH && session_anchor(session);
}

bool session_has_every_home(const struct session *session)
{
    return session_origin(session) > ORIGIN_PID || message_number(&session->facts, TAG_ENCLOSED, 0);
}

bool session_is_shown(const struct session *session)
{
    return !session->live->lobby || session_tasks(session) || session->frozen;
}

size_t sessions_shown(const struct collector *collector)
{
    size_t count = 0;

    for (size_t i = 0; i < collector->session_count; i++)
        count += session_is_shown(collector->sessions[i]);
    return count;
}

size_t session_offspring(const struct collector *collector, const struct session *lobby)
{
    size_t count = 0;

    for (size_t i = 0; i < collector->session_count; i++)
        count += collector->sessions[i]->phase == PHASE_RUNNING &&
                 message_number(&collector->sessions[i]->facts, TAG_WATCH, 0) == lobby->id;
    return count;
}

uint64_t session_tasks(const struct session *session)
{
    return __atomic_load_n(&session->live->tasks, __ATOMIC_ACQUIRE);
}

bool session_is_under(const struct session *session, const struct session *ancestor)
{
    while (session && session != ancestor)
        session = session->parent;
    return session != NULL;
}

void session_notice(struct collector *collector, struct session *session, const char *line)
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
    client_send(collector, session->launcher, &notice);
}

void session_interrupt(struct collector *collector, struct session *session, const char *line)
{
    AUTO_BUF struct buf notice = {0};

    if (!session->launcher)
        return;
    message_begin(&notice, MESSAGE_NOTICE);
    message_put_string(&notice, TAG_TEXT, line);
    message_put_number(&notice, TAG_FORCE, 1);
    client_send(collector, session->launcher, &notice);
}

char *session_frozen_sentence(const struct collector *collector, const struct session *session)
{
    const struct session *outermost = session;

    while (outermost->parent && outermost->parent->frozen)
        outermost = outermost->parent;
    return xasprintf("session %s is frozen%s; '%spicket thaw %s%s' lets it go on", session->name,
                     session->frozen_by_fault ? " because picket's responder died" : "",
                     outermost->frozen == FROZEN_BY_ROOT ? "sudo " : "", outermost->name,
                     collector->state_option);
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
