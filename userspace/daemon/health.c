#include "daemon/health.h"

#include "daemon/request.h"

enum kind {
    NO_DAEMON,
    UNGUARDED,
    AUDIT_MODE,
    JOURNAL_FAILING,
    STATE_BROKEN,
    SESSION_FROZEN,
    POLICY_STALE,
    SINK_DOWN,
    KIND_COUNT,
};

static const char *const ids[KIND_COUNT] = {
    [NO_DAEMON] = "no_daemon",           [UNGUARDED] = "unguarded",
    [AUDIT_MODE] = "audit_mode",         [JOURNAL_FAILING] = PROBLEM_JOURNAL,
    [SESSION_FROZEN] = "session_frozen", [POLICY_STALE] = "policy_stale",
    [STATE_BROKEN] = "state_broken",     [SINK_DOWN] = "sink_failing",
};

/* Takes `text` over, and gives it. */
static const char *add(struct health *health, enum kind kind, char *text)
{
    *ARRAY_PUSH(health->problems, health->problem_count) = (struct problem){ids[kind], text};
    return text;
}

static const char *assess_enforcement(struct health *health, const struct collector *collector)
{
    if (!collector->is_daemon)
        return add(health, NO_DAEMON,
                   xstrdup("there is no daemon, only the collector of a 'picket run'"));
    if (collector->unguarded)
        return add(health, UNGUARDED, xstrdup("the responder has died, so files are not guarded"));
    if (collector->governing->policy->audit)
        return add(health, AUDIT_MODE, xstrdup("the administrator's policy is in audit mode"));
    return NULL;
}

static void assess_session(struct health *health, const struct collector *collector,
                           const struct session *session)
{
    if (session->frozen && session->frozen_by_fault)
        add(health, SESSION_FROZEN, session_frozen_sentence(collector, session));
    if (session->stale_layers)
        add(health, POLICY_STALE,
            xasprintf("files that appear are not labelled for a policy of session %s",
                      session->name));
}

static void assess_sinks(struct health *health, const struct collector *collector,
                         const struct request *request)
{
    uint64_t most_lost = 0;

    for (size_t i = 0; i < collector->config.sink_count; i++) {
        struct sink_status *status = &health->sinks[i];

        sink_status(collector->sinks[i], status);
        most_lost = MAX_OF(most_lost, status->lost);
        /* A member must not learn when nobody is listening. */
        if (status->state < SINK_FAILING || (request && request->within))
            continue;
        add(health, SINK_DOWN,
            xasprintf("sink '%s' is failing: %s", collector->config.sinks[i].name,
                      request && request->uid ? "root can see why" : status->error.message));
    }
    health->lost += most_lost;
}

struct health health_assess(const struct collector *collector, const struct request *request)
{
    struct health health = {.applied = collector->governing != collector->configured,
                            .lost = detect_lost(detect_counters(collector->detect))};

    health.not_enforcing = assess_enforcement(&health, collector);
    journal_stats(collector->journal, &health.journal);
    if (health.journal.failure)
        add(&health, JOURNAL_FAILING,
            xasprintf("events are being lost: the journal in %s cannot grow: %s",
                      collector->state.path, strerror(-health.journal.failure)));
    if (collector->state_broken)
        add(&health, STATE_BROKEN,
            xasprintf("the state folder %s cannot be made whole again", collector->state.path));
    for (size_t i = 0; i < collector->session_count; i++) {
        const struct session *session = collector->sessions[i];

        if (session->phase == PHASE_RUNNING && (!request || request_may_see(request, session)))
            assess_session(&health, collector, session);
    }
    assess_sinks(&health, collector, request);
    return health;
}

void health_free(struct health *health)
{
    for (size_t i = 0; i < health->problem_count; i++)
        free(health->problems[i].text);
    free(health->problems);
}

const char *health_problem(const struct health *health, const char *id)
{
    for (size_t i = 0; i < health->problem_count; i++) {
        if (strcmp(health->problems[i].id, id) == 0)
            return health->problems[i].text;
    }
    return NULL;
}

void health_each_id(const struct health *health, void (*visit)(const char *, bool, void *),
                    void *context)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        visit(ids[kind], health_problem(health, ids[kind]) != NULL, context);
}

void health_note_incident(struct collector *collector, const char *status, const char *message)
{
    size_t i = 0;

    while (i < collector->incident_count && strcmp(collector->incidents[i].status, status) != 0)
        i++;
    if (i == collector->incident_count)
        ARRAY_PUSH(collector->incidents, collector->incident_count)->status = status;
    free(collector->incidents[i].message);
    collector->incidents[i].message = xstrdup(message);
    collector->incidents[i].time = clock_ns(CLOCK_REALTIME);
}

void health_forget_incidents(struct collector *collector)
{
    while (collector->incident_count)
        free(collector->incidents[--collector->incident_count].message);
    free(take_ptr(collector->incidents));
}
