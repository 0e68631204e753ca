/* Freezing, thawing and killing sessions: on request, and when a protection is lost. */
#include "daemon/announce.h"
#include "daemon/members.h"
#include "daemon/store.h"

enum {
    KILL_AGAIN_MS = 20,
};

/* With a null `ancestor`, every session. */
static struct table running_within(const struct collector *collector,
                                   const struct session *ancestor)
{
    struct table ids = {0};

    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];

        if (session->phase == PHASE_RUNNING && (!ancestor || session_is_under(session, ancestor)))
            table_put(&ids, session->id, session);
    }
    return ids;
}

static int freeze(struct collector *collector, const struct session *ancestor, enum frozen level,
                  const char *cause, struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(collector, ancestor);
    bool some;
    int r = members_freeze(collector->sensor, &ids, &some, error);
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&ids, &position));) {
        struct session *session = entry->value;

        if (r < 0 && !some) {
            announce_status(collector, session, SEVERITY_HIGH, "freeze_failed",
                            "session %s was to be frozen %s, but was not: %s", session->name, cause,
                            error->message);
            continue;
        }
        session->frozen = MAX_OF(session->frozen, level);
        session->frozen_by_fault |= !ancestor;
        store_save_session(collector, session);
        if (r < 0)
            announce_status(collector, session, SEVERITY_HIGH, "partly_frozen",
                            "session %s was frozen %s, but only in part: %s", session->name, cause,
                            error->message);
        else
            announce_status(collector, session, ancestor ? SEVERITY_MEDIUM : SEVERITY_HIGH,
                            "frozen", "session %s was frozen %s; 'picket thaw %s%s' lets it go on",
                            session->name, cause, session->name, collector->state_option);
    }
    return r;
}

int session_freeze(struct collector *collector, struct session *session, uid_t by,
                   struct error *error)
{
    AUTO_FREE char *cause = xasprintf("by uid %u", by);

    return freeze(collector, session, by ? FROZEN_BY_OWNER : FROZEN_BY_ROOT, cause, error);
}

int session_thaw(struct collector *collector, struct session *session, uid_t by,
                 struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(collector, session);
    const struct table_entry *entry;
    int r;

    if (collector->unguarded)
        return error_set(error, EAGAIN, "the responder will not start, so files are not guarded");
    if (session->parent && session->parent->frozen)
        return error_set(error, EPERM, "the enclosing session %s is frozen", session->parent->name);
    for (size_t position = 0; by != 0 && (entry = table_next(&ids, &position));) {
        if (((struct session *)entry->value)->frozen == FROZEN_BY_ROOT)
            return error_set(error, EPERM, "root froze this session, and only root can thaw it");
    }
    /* A new responder has no marks for a session until it is scanned. */
    for (size_t position = 0; (entry = table_next(&ids, &position));)
        adopt_layers_of(collector, entry->value);
    r = members_thaw(&ids, error);
    for (size_t position = 0; r == 0 && (entry = table_next(&ids, &position));) {
        struct session *thawed = entry->value;

        if (!thawed->frozen)
            continue;
        thawed->frozen = FROZEN_NOT;
        thawed->frozen_by_fault = false;
        store_save_session(collector, thawed);
        announce_status(collector, thawed, SEVERITY_LOW, "thawed",
                        "session %s was thawed by uid %u", thawed->name, by);
    }
    return r;
}

/* The first round is made here, so that its failure is the request's. The loop makes the others. */
int session_kill(struct collector *collector, struct session *session, uid_t by,
                 struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(collector, session);
    const struct table_entry *entry;
    int r = members_kill(collector->sensor, member_is_in, &ids, error);

    if (r < 0)
        return r;
    for (size_t position = 0; (entry = table_next(&ids, &position));) {
        struct session *victim = entry->value;

        if (!victim->killed)
            announce_status(collector, victim, SEVERITY_MEDIUM, "killed",
                            "session %s was killed by uid %u", victim->name, by);
        victim->killed = true;
    }
    collector->kill_at = 0;
    return 0;
}

static bool must_die(const struct pk_member *member, const void *collector)
{
    const struct session *session = session_find(collector, member->session);

    return (member->flags & PK_MEMBER_DOOMED) || (session && session->killed);
}

void restrain_survivors(struct collector *collector)
{
    const uint64_t quota = (uint64_t)PK_SESSION_TASKS_MAX * sensor_info(collector->sensor)->scale;
    bool any = collector->has_doomed;
    uint64_t began = clock_ms();
    struct error error;

    for (size_t i = 0; i < collector->session_count && !any; i++) {
        const struct session *session = collector->sessions[i];

        any = session_tasks(session) > (session->killed ? 0 : quota);
    }
    if (!any)
        return;
    wake_within(collector, KILL_AGAIN_MS);
    if (began < collector->kill_at)
        return;
    if (members_kill(collector->sensor, must_die, collector, &error) < 0)
        complain(collector, SENSOR_KILL_FAILED, error.message);
    else
        collector->has_doomed = false;
    /* A task that cannot die must not keep the collector busy. */
    collector->kill_at = clock_ms() + MAX_OF(KILL_AGAIN_MS, clock_ms() - began);
}

static void replace_responder(struct collector *collector, bool first)
{
    struct error error;

    if (sensor_recover(collector->sensor, &error) == 0) {
        collector->unguarded = false;
        announce_status(collector, NULL, SEVERITY_LOW, "responder_restarted",
                        "a new responder is guarding files");
    } else if (first) {
        announce_status(collector, NULL, SEVERITY_CRITICAL, "responder_failed", "%s",
                        error.message);
    }
}

void restrain_on_trouble(struct collector *collector)
{
    struct error cause = {""};
    unsigned trouble = sensor_maintain(collector->sensor, &cause);
    bool died = (trouble & SENSOR_RESPONDER_DIED) && !collector->unguarded;
    struct error ignored;
    int r;

    if (died) {
        collector->unguarded = true;
        r = freeze(collector, NULL, FROZEN_BY_OWNER, "because picket's responder died", &ignored);
        announce_status(collector, NULL, SEVERITY_CRITICAL, "responder_died",
                        "files were unguarded, and %s: %s",
                        r < 0 ? "not every session could be frozen" : "every session is frozen",
                        cause.message);
    }
    if (collector->unguarded && clock_ms() >= collector->recover_at) {
        replace_responder(collector, died);
        collector->recover_at = collector->unguarded ? clock_ms() + 1000 : 0;
    }
    complain(collector, trouble, cause.message);
}
