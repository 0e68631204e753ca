#include "daemon/sessions/responder.h"

#include "daemon/core/collector.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/freeze_kill.h"
#include "daemon/sessions/warnings.h"
#include "sensor/engine/upkeep.h"
#include "sensor/labels/scans.h"

enum {
    RETRY_MS = 1000,
    POLL_MS = 10,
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
