#include "daemon/sessions/responder.h"

#include "daemon/sessions/announce.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/session.h"
#include "sensor/engine/upkeep.h"
#include "sensor/labels/scans.h"

enum {
    RETRY_MS = 1000,
    POLL_MS = 10,
    QUIET_LEAST_MS = 1000,
    QUIET_MOST_MS = 60000,
    CAUSES_MAX = 8,
};

static struct {
    bool down, recovering, failure_announced;
    uint64_t retry_at;
} responder;

static void on_recovered(void *context, int result, const struct guard_report *report,
                         const struct error *error)
{
    (void)context;
    (void)report;
    responder.recovering = false;
    responder.down = result < 0;
    responder.retry_at = responder.down ? clock_ms() + RETRY_MS : 0;
    if (!responder.down)
        announce_status(NULL, SEVERITY_LOW, "responder_restarted",
                        "a new responder is guarding files");
    else if (!responder.failure_announced)
        announce_status(NULL, SEVERITY_CRITICAL, "responder_failed", "%s", error->message);
    responder.failure_announced = responder.down;
}

void responder_maintain(void)
{
    struct error cause = {""}, ignored;
    unsigned trouble = sensor_maintain(collector.sensor, &cause);

    if ((trouble & SENSOR_RESPONDER_DIED) && !responder.down) {
        int r;

        responder.down = true;
        r = sessions_freeze_all(&ignored);
        announce_status(
            NULL, SEVERITY_CRITICAL, "responder_died", "files were unguarded, and %s: %s",
            r < 0 ? "not every session could be frozen" : "every session is frozen", cause.message);
    }
    if (responder.down && !responder.recovering && clock_ms() >= responder.retry_at) {
        responder.recovering = true;
        sensor_recover_start(collector.sensor, on_recovered, NULL);
    }
    warnings_add(trouble, cause.message);
}

bool responder_is_down(void)
{
    return responder.down;
}

int responder_await(struct waiter *waiter)
{
    return responder.recovering ? waiter_retry(waiter, POLL_MS) : 0;
}

static const struct kind {
    enum sensor_trouble trouble;
    const char *status;
    const char *for_sessions; /* the cause may name another user's file */
} kinds[] = {
    {SENSOR_SCAN_FAILED, "scan_failed", "something on this host may have gone unguarded"},
    {SENSOR_LABELS_FULL, "labels_full",
     "a table of labels on this host is full, so files that no rule names may be denied"},
    {SENSOR_RUNS_SKIPPED, "runs_skipped",
     "the kernel skipped a program of picket's, so calls on this host may have gone unjudged"},
    {SENSOR_TASKS_LOST, "tasks_lost",
     "the kernel was short of memory, so a task on this host may be running unwatched"},
    {SENSOR_ATTEMPTS_FAILED, "attempts_unrecorded",
     "attempts that fail before picket is asked are not being recorded on this host"},
    {SENSOR_KILL_FAILED, "kill_failed",
     "a process on this host that was to be killed may still be running"},
};

/* Trouble of one kind that waits to be announced. */
static struct warning {
    struct buf causes;
    unsigned count;
    uint64_t last_at; /* by the wall clock; a session that began later is not concerned */
    uint64_t due, quiet_ms;
} warnings[ARRAY_SIZE(kinds)];

static void note(struct warning *warning, const char *cause)
{
    warning->last_at = clock_ns(CLOCK_REALTIME);
    if (warning->count++ < CAUSES_MAX)
        buf_printf(&warning->causes, "%s%s", warning->count > 1 ? "; " : "", cause);
}

static void announce_warning(struct warning *warning, const struct kind *kind)
{
    uint64_t now = clock_ms();
    bool again = now < warning->due + warning->quiet_ms;

    warning->quiet_ms = again ? MIN_OF(2 * warning->quiet_ms, QUIET_MOST_MS) : QUIET_LEAST_MS;
    warning->due = now + warning->quiet_ms;
    if (warning->count > CAUSES_MAX)
        buf_printf(&warning->causes, "; and %u more", warning->count - CAUSES_MAX);
    announce_status(NULL, SEVERITY_HIGH, kind->status, "%s", buf_string(&warning->causes));
    for (struct session *session = session_first(); session; session = session->next) {
        if (session->phase == PHASE_RUNNING && session->spec.time <= warning->last_at)
            announce_status(session, SEVERITY_MEDIUM, kind->status,
                            "%s: the collector's own events say more", kind->for_sessions);
    }
    buf_free(&warning->causes);
    warning->count = 0;
}

void warnings_add(unsigned trouble, const char *cause)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        struct warning *warning = &warnings[i];

        if (trouble & kinds[i].trouble)
            note(warning, cause);
        if (warning->count && (collector.stopping || clock_ms() >= warning->due))
            announce_warning(warning, &kinds[i]);
    }
}
