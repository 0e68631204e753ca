#include "daemon/sessions/freeze_kill.h"

#include "daemon/sessions/adopt.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/store.h"
#include "sensor/engine/upkeep.h"

enum {
    KILL_AGAIN_MS = 20,
};

static bool kills_pending;
static uint64_t kill_at;

/* With a null `ancestor`, returns every running session. */
static struct table running_within(const struct session *ancestor)
{
    struct table ids = {0};

    for (struct session *session = session_first(); session; session = session->next) {
        if (session->phase == PHASE_RUNNING && (!ancestor || session_is_under(session, ancestor)))
            table_put(&ids, session->id, session);
    }
    return ids;
}

static int freeze(const struct session *ancestor, enum frozen level, const char *cause,
                  struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(ancestor);
    bool some;
    int r = members_freeze(&ids, &some, error);
    const struct table_entry *entry;

    for (size_t position = 0; (entry = table_next(&ids, &position));) {
        struct session *session = entry->value;

        if (r < 0 && !some) {
            announce_status(session, SEVERITY_HIGH, "freeze_failed",
                            "session %s was to be frozen %s, but was not: %s", session->name, cause,
                            error->message);
            continue;
        }
        session->frozen = MAX_OF(session->frozen, level);
        session->frozen_by_fault |= !ancestor;
        store_save_session(session);
        if (r < 0)
            announce_status(session, SEVERITY_HIGH, "partly_frozen",
                            "session %s was frozen %s, but only in part: %s", session->name, cause,
                            error->message);
        else
            announce_status(session, ancestor ? SEVERITY_MEDIUM : SEVERITY_HIGH, "frozen",
                            "session %s was frozen %s; 'picket thaw %s%s' lets it go on",
                            session->name, cause, session->name, collector.state_option);
    }
    return r;
}

int session_freeze(struct session *session, uid_t by, struct error *error)
{
    AUTO_FREE char *cause = xasprintf("by uid %u", by);

    return freeze(session, by ? FROZEN_BY_OWNER : FROZEN_BY_ROOT, cause, error);
}

int sessions_freeze_all(struct error *error)
{
    return freeze(NULL, FROZEN_BY_OWNER, "because picket's responder died", error);
}

int session_thaw(struct session *session, uid_t by, struct waiter *waiter, struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(session);
    const struct table_entry *entry;
    int r;

    if ((r = responder_await(waiter)) < 0)
        return r;
    if (responder_is_down())
        return error_set(error, EAGAIN, "the responder will not start, so files are not guarded");
    if (session->parent && session->parent->frozen)
        return error_set(error, EPERM, "the enclosing session %s is frozen", session->parent->name);
    for (size_t position = 0; by != 0 && (entry = table_next(&ids, &position));) {
        if (((struct session *)entry->value)->frozen == FROZEN_BY_ROOT)
            return error_set(error, EPERM, "root froze this session, and only root can thaw it");
    }
    /* A new responder has no marks for a session until it is scanned. */
    for (size_t position = 0; (entry = table_next(&ids, &position));) {
        if ((r = adopt_await(entry->value, waiter)) < 0)
            return r;
    }
    r = members_thaw(&ids, error);
    for (size_t position = 0; r == 0 && (entry = table_next(&ids, &position));) {
        struct session *thawed = entry->value;

        if (!thawed->frozen)
            continue;
        thawed->frozen = FROZEN_NOT;
        thawed->frozen_by_fault = false;
        store_save_session(thawed);
        announce_status(thawed, SEVERITY_LOW, "thawed", "session %s was thawed by uid %u",
                        thawed->name, by);
    }
    return r;
}

/* The first round is made here, so that its failure is the request's. The loop makes the others. */
int session_kill(struct session *session, uid_t by, struct error *error)
{
    CLEANUP(table_free) struct table ids = running_within(session);
    const struct table_entry *entry;
    int r = members_kill(member_is_in, &ids, error);

    if (r < 0)
        return r;
    for (size_t position = 0; (entry = table_next(&ids, &position));) {
        struct session *victim = entry->value;

        if (!victim->killed)
            announce_status(victim, SEVERITY_MEDIUM, "killed", "session %s was killed by uid %u",
                            victim->name, by);
        victim->killed = true;
    }
    kill_at = 0;
    return 0;
}

static bool must_die(const struct pk_member *member, const void *unused)
{
    const struct session *session = session_find(member->session);

    (void)unused;
    return (member->flags & PK_MEMBER_KILL_PENDING) || (session && session->killed);
}

void kills_expect(void)
{
    kills_pending = true;
}

void kills_advance(void)
{
    const uint64_t quota = (uint64_t)PK_SESSION_TASKS_MAX * sensor_info(collector.sensor)->scale;
    bool any = kills_pending;
    uint64_t began = clock_ms();
    struct error error;

    for (const struct session *session = session_first(); session && !any;
         session = session->next) {
        any = session_tasks(session) > (session->killed ? 0 : quota);
    }
    if (!any)
        return;
    loop_wake_within(KILL_AGAIN_MS);
    if (began < kill_at)
        return;
    if (members_kill(must_die, NULL, &error) < 0)
        warnings_add(SENSOR_KILL_FAILED, error.message);
    else
        kills_pending = false;
    /* A task that cannot die must not keep the collector busy. */
    kill_at = clock_ms() + MAX_OF(KILL_AGAIN_MS, clock_ms() - began);
}
