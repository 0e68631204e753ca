#include "daemon/control/health.h"

#include "base/list.h"
#include "daemon/control/repair.h"
#include "daemon/control/sinks.h"
#include "daemon/sessions/admin_policy.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/responder.h"
#include "daemon/sessions/store.h"

enum kind {
    NO_DAEMON,
    UNGUARDED,
    AUDIT_MODE,
    JOURNAL_FAILING,
    STATE_BROKEN,
    SESSION_FROZEN,
    POLICY_STALE,
    SINK_DOWN,
};

const char *const problem_ids[] = {
    [NO_DAEMON] = "no_daemon",
    [UNGUARDED] = "unguarded",
    [AUDIT_MODE] = "audit_mode",
    [JOURNAL_FAILING] = "journal_failing",
    [SESSION_FROZEN] = "session_frozen",
    [POLICY_STALE] = "policy_stale",
    [STATE_BROKEN] = "state_broken",
    [SINK_DOWN] = "sink_failing",
    NULL,
};

/* Takes `text` over, and returns it. */
static const char *add(struct health *health, enum kind kind, char *text)
{
    *ARRAY_PUSH(health->problems, health->problem_count) =
        (struct problem){problem_ids[kind], text};
    health->kinds |= 1U << kind;
    return text;
}

static const char *assess_enforcement(struct health *health)
{
    if (!collector.is_daemon)
        return add(health, NO_DAEMON,
                   xstrdup("there is no daemon, only the collector of a 'picket run'"));
    if (responder_is_down())
        return add(health, UNGUARDED, xstrdup("the responder has died, so files are not guarded"));
    if (admin_policy()->policy->audit)
        return add(health, AUDIT_MODE, xstrdup("the administrator's policy is in audit mode"));
    return NULL;
}

static void assess_session(struct health *health, const struct session *session)
{
    if (session->frozen && session->frozen_by_fault)
        add(health, SESSION_FROZEN, session_frozen_sentence(session));
    if (session->stale_layers)
        add(health, POLICY_STALE,
            xasprintf("files that appear are not labelled for a policy of session %s",
                      session->name));
}

static void assess_sinks(struct health *health, const struct request *request)
{
    uint64_t most_lost = 0;

    for (size_t i = 0; i < collector.config.sink_count; i++) {
        struct sink_status *status = &health->sinks[i];

        sinks_status(i, status);
        most_lost = MAX_OF(most_lost, status->lost);
        /* A member must not learn when its events are reaching nobody. */
        if (status->state < SINK_FAILING || (request && request->within))
            continue;
        add(health, SINK_DOWN,
            xasprintf("sink '%s' is failing: %s", collector.config.sinks[i].name,
                      request && request->uid ? "root can see why" : status->error.message));
    }
    health->lost += most_lost;
}

struct health health_assess(const struct request *request)
{
    struct health health = {.applied = admin_policy() != admin_policy_configured(),
                            .lost = ingest_lost(ingest_counters(collector.ingest))};

    health.not_enforcing = assess_enforcement(&health);
    journal_stats(collector.journal, &health.journal);
    if (health.journal.failure)
        add(&health, JOURNAL_FAILING, store_journal_trouble());
    if (repair_has_failed())
        add(&health, STATE_BROKEN,
            xasprintf("the state folder %s cannot be made whole again", collector.state.path));
    for (const struct session *session = session_first(); session; session = session->next) {
        if (session->phase == PHASE_RUNNING && (!request || request_may_see(request, session)))
            assess_session(&health, session);
    }
    assess_sinks(&health, request);
    return health;
}

void health_free(struct health *health)
{
    for (size_t i = 0; i < health->problem_count; i++)
        free(health->problems[i].text);
    free(health->problems);
}

void health_announce(void)
{
    AUTO_FIELDS struct fields fields = {0};
    AUTO_HEALTH struct health health = health_assess(NULL);
    AUTO_BUF struct buf problems = {0};
    AUTO_FREE char *message =
        xasprintf("picket is running%s%s", health.problem_count ? ", but " : "",
                  health.problem_count ? health.problems[0].text : "");

    for (unsigned kind = 0; problem_ids[kind]; kind++) {
        if (health.kinds >> kind & 1)
            list_add(&problems, text_of(problem_ids[kind]));
    }
    fields_add_bool(&fields, FIELD_HEALTHY, !health.problem_count);
    fields_add_list(&fields, FIELD_PROBLEMS, (struct text){problems.data, problems.size});
    fields_add_bool(&fields, FIELD_APPLIED, health.applied);
    fields_add_string(&fields, FIELD_ENGINE, engine_name(sensor_info(collector.sensor)->engine));
    fields_add_bool(&fields, FIELD_GUARDING, !responder_is_down());
    fields_add_number(&fields, FIELD_INTERVAL, collector.config.heartbeat_seconds);
    fields_add_number(&fields, FIELD_UPTIME, (clock_ms() - collector.started_at) / 1000);
    fields_add_number(&fields, FIELD_SESSIONS, sessions_shown());
    fields_add_counters(&fields, ingest_counters(collector.ingest));
    for (size_t i = 0; i < collector.config.sink_count; i++) {
        AUTO_BUF struct buf name = {0};
        const char *sink = collector.config.sinks[i].name;

        fields_add(&fields, field_for(field_number(FIELD_SINKS_BACKLOG, health.sinks[i].backlog),
                                      sink, &name));
        name.size = 0;
        fields_add(&fields,
                   field_for(field_number(FIELD_SINKS_LOST, health.sinks[i].lost), sink, &name));
    }
    announce(NULL, EVENT_HEARTBEAT, SEVERITY_INFO, &fields, message);
}
