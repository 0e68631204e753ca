/* Announcing trouble that can come in floods: ever more seldom, but none of it is dropped. */
#include "daemon/announce.h"

enum {
    QUIET_LEAST_MS = 1000,
    QUIET_MOST_MS = 60000,
    CAUSES_MAX = 8,
};

static const struct kind {
    enum sensor_trouble trouble;
    const char *status;
    const char *for_sessions; /* the cause may name another user's file */
} kinds[COMPLAINT_KINDS] = {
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

static void note(struct complaint *complaint, const char *cause)
{
    complaint->last_at = clock_ns(CLOCK_REALTIME);
    if (complaint->count++ < CAUSES_MAX)
        buf_printf(&complaint->causes, "%s%s", complaint->count > 1 ? "; " : "", cause);
}

static void voice(struct collector *collector, struct complaint *complaint, const struct kind *kind)
{
    uint64_t now = clock_ms();
    bool again = now < complaint->due + complaint->quiet_ms;

    complaint->quiet_ms = again ? MIN_OF(2 * complaint->quiet_ms, QUIET_MOST_MS) : QUIET_LEAST_MS;
    complaint->due = now + complaint->quiet_ms;
    if (complaint->count > CAUSES_MAX)
        buf_printf(&complaint->causes, "; and %u more", complaint->count - CAUSES_MAX);
    announce_status(collector, NULL, SEVERITY_HIGH, kind->status, "%s",
                    buf_string(&complaint->causes));
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *session = collector->sessions[i];

        if (session->phase == PHASE_RUNNING &&
            message_number(&session->facts, TAG_TIME, 0) <= complaint->last_at)
            announce_status(collector, session, SEVERITY_MEDIUM, kind->status,
                            "%s: the collector's own events say more", kind->for_sessions);
    }
    buf_free(&complaint->causes);
    complaint->count = 0;
}

void complain(struct collector *collector, unsigned trouble, const char *cause)
{
    for (size_t i = 0; i < COMPLAINT_KINDS; i++) {
        struct complaint *complaint = &collector->complaints[i];

        if (trouble & kinds[i].trouble)
            note(complaint, cause);
        if (complaint->count && (collector->stopping || clock_ms() >= complaint->due))
            voice(collector, complaint, &kinds[i]);
    }
}
