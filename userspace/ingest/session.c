/* A session's life, and the way of each of its events. */
#include "detect/findings.h"
#include "ingest/state.h"

static struct text text_duplicate(struct text text)
{
    return (struct text){xmemdup(text.size ? text.data : "", text.size), text.size};
}

static void copy_shared(struct event_session *to, const struct event_session *from)
{
    *to = *from;
    to->boot_id = text_duplicate(from->boot_id);
    to->hostname = text_duplicate(from->hostname);
    to->machine_id = text_duplicate(from->machine_id);
    to->agent = text_duplicate(from->agent);
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        *workload_member(&to->workload, i) = text_duplicate(*workload_member(&from->workload, i));
}

static void free_shared(struct event_session *shared)
{
    free((void *)shared->boot_id.data);
    free((void *)shared->hostname.data);
    free((void *)shared->machine_id.data);
    free((void *)shared->agent.data);
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        free((void *)workload_member(&shared->workload, i)->data);
}

struct detect_session *detect_session_open(struct detect *detect,
                                           const struct detect_session_spec *spec)
{
    struct detect_session *session = xcalloc(1, sizeof(*session));

    session->detect = detect;
    session->owner = spec->owner;
    session->parent = spec->parent;
    session->live = spec->live ? spec->live : &session->unshared;
    session->opened = detect->host.clock(CLOCK_BOOTTIME);
    session->findings = findings_new();
    session->joins = joins_new();
    copy_shared(&session->shared, spec->session);
    for (size_t i = 0; i < PK_LAYERS_MAX && spec->layers[i]; i++)
        session->layers[i] = ruleset_new(detect, i, spec->layers[i]);
    for (size_t cause = 0; cause < PK_LOSS_COUNT; cause++) {
        session->losses_made[cause] = session->live->announced[cause];
        session->losses_handed[cause] = session->live->announced[cause];
    }
    if (spec->adopted)
        session->queue.inherited = __atomic_load_n(&session->live->sequence, __ATOMIC_ACQUIRE);
    table_put(&detect->sessions, (uintptr_t)session, session);
    if (spec->live)
        table_put(&detect->by_id, session->shared.id, session);
    else
        detect->own = session;
    return session;
}

static void forget(struct detect *detect, struct detect_session *session)
{
    struct table_entry *entry;

    table_remove(&detect->sessions, (uintptr_t)session);
    if (table_get(&detect->by_id, session->shared.id) == session)
        table_remove(&detect->by_id, session->shared.id);
    if (detect->own == session)
        detect->own = NULL;
    for (struct detect_session **link = &detect->busy; *link; link = &(*link)->next_busy) {
        if (*link == session) {
            *link = session->next_busy;
            break;
        }
    }
    for (size_t at = 0; (entry = table_next(&detect->sessions, &at));) {
        struct detect_session *other = entry->value;

        if (other->parent == session)
            other->parent = session->parent;
    }
}

void detect_session_free(struct detect_session *session)
{
    if (!session)
        return;
    forget(session->detect, session);
    queue_free(&session->queue);
    programs_free(session);
    findings_free(session->findings);
    joins_free(session->joins);
    tools_free(session->tools);
    for (size_t i = 0; i < PK_LAYERS_MAX; i++)
        ruleset_free(session->layers[i]);
    free(session->last_shown);
    buf_free(&session->unseen);
    free_shared(&session->shared);
    free(session);
}

void session_wake(struct detect_session *session)
{
    if (session->busy)
        return;
    session->busy = true;
    session->next_busy = session->detect->busy;
    session->detect->busy = session;
}

void session_stamp(const struct detect_session *session, struct event *event)
{
    const struct ruleset *set = ruleset_own(session);

    event->session = &session->shared;
    if (!event->time)
        event->time = wall_time(session->detect);
    if (!event->severity)
        event->severity = SEVERITY_INFORMATIONAL;
    if (!event->policy_name.size && set) {
        event->policy_name = text_of(set->name);
        event->policy_hash = text_of(set->hash);
    }
}

/* All of it follows from the events alone, so that replaying them restores it. */
static void conclude(struct detect_session *session, const struct event *event)
{
    counters_note(session, event);
    if (event->type == EVENT_FINDING)
        return;
    findings_note(session, event);
    joins_note(session, event);
    unseen_note(session, event);
}

void session_hand_on(struct detect_session *session, const struct event *event)
{
    struct detect *detect = session->detect;

    if (detect->last.valid && event->process == &detect->last.process && detect->host.event_alike)
        detect->host.event_alike(detect->host.context, session->owner, event);
    else
        detect->host.event(detect->host.context, session->owner, event);
    detect->last.valid = false;
    detect->handed++;
    detect->pressing |= event->type >= EVENT_FINDING || event->severity > SEVERITY_INFORMATIONAL;
    conclude(session, event);
}

void detect_session_replay(struct detect_session *session, const struct event *event)
{
    if (event->sequence <= session->queue.stored)
        return;
    session->queue.stored = session->queue.delivered = event->sequence;
    session->replaying = true;
    programs_replay(session, event);
    conclude(session, event);
    if (event->type == EVENT_FINDING)
        findings_replay(session, event);
    session->replaying = false;
}
