#include "sensor/engine/upkeep.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "sensor/core.h"
#include "sensor/engine/load.h"
#include "sensor/engine/sessions.h"
#include "sensor/fanotify/marks.h"
#include "sensor/labels/changes.h"
#include "sensor/labels/policies.h"
#include "sensor/labels/scans.h"

#define TICK_NS (50 * NS_PER_MS)
#define CHECK_NS (500 * NS_PER_MS)

int sensor_upkeep_open(struct sensor *sensor, struct error *error)
{
    sensor->poll = epoll_create1(EPOLL_CLOEXEC);
    sensor->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (sensor->poll < 0 || sensor->timer < 0 ||
        upkeep_on_event(sensor, sensor->timer, EPOLLIN) < 0)
        return error_errno(error, errno, "cannot wait for changes to files and mounts");
    upkeep_soon(sensor);
    return 0;
}

int sensor_fd(const struct sensor *sensor)
{
    return sensor->poll;
}

static bool has_sessions(const struct sensor *sensor)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        if (sensor->sessions[slot].id)
            return true;
    }
    return false;
}

/* Returns at most one enum sensor_trouble. The others stay in their counters for a later call. */
static unsigned check_kernel(struct sensor *sensor, struct error *error)
{
    struct pk_globals *globals = sensor->globals;
    uint64_t count = __atomic_exchange_n(&globals->tasks_lost, 0, __ATOMIC_RELAXED);

    if (count) {
        error_format(error, 0,
                     "the kernel had no memory to note %" PRIu64 " new tasks of sessions: they "
                     "may be running unwatched",
                     count);
        return SENSOR_TASKS_LOST;
    }
    count = programs_count_skips(sensor) - globals->runs_missed;
    globals->runs_missed += count;
    if (count) {
        error_format(error, 0,
                     "the kernel skipped picket's programs %" PRIu64 " times: calls may have "
                     "gone unjudged and unrecorded",
                     count);
        return SENSOR_RUNS_SKIPPED;
    }
    count = __atomic_exchange_n(&globals->labels_lost, 0, __ATOMIC_RELAXED);
    if (count)
        error_format(error, 0,
                     "%" PRIu64 " labels could not be stored (a policy may have %d): sessions are "
                     "denied those files as limit.bound, and cannot rename or link guarded ones",
                     count, PK_POLICY_LABELS_MAX);
    return count ? SENSOR_LABELS_FULL : 0;
}

unsigned sensor_maintain(struct sensor *sensor, struct error *error)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), ticks, wait;

    if (marks_take_death(sensor)) {
        error_format(error, 0, "the compat responder has died, so guarded files can be opened");
        return SENSOR_RESPONDER_DIED;
    }
    if (sensor->attempts_unsettled) {
        sensor->attempts_unsettled = false;
        if (sessions_settle_attempts(sensor, error) < 0)
            return SENSOR_ATTEMPTS_FAILED;
    }
    /* Each new session sets off the timer, so even a short one is followed by a check. */
    sensor->must_check |= read(sensor->timer, &ticks, sizeof(ticks)) > 0;
    changes_read(sensor);
    wait = scans_serve(sensor);
    if (policy_slots_collect(sensor))
        wait = MIN_OF(wait, TICK_NS);
    if (wait != UINT64_MAX)
        upkeep_after(sensor, wait);
    if (scans_take_trouble(sensor, error) < 0)
        return SENSOR_SCAN_FAILED;
    if (!sensor->must_check || now < sensor->next_check)
        return 0;
    sensor->must_check = has_sessions(sensor);
    sensor->next_check = now + CHECK_NS;
    return check_kernel(sensor, error);
}
