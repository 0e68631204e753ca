/* The sensor's own upkeep, between reads of the rings. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "sensor/state.h"

#define TICK_NS (50 * NS_PER_MS)
#define RESCAN_NS (20 * NS_PER_MS)
#define CHECK_NS (500 * NS_PER_MS)

int events_add(struct sensor *sensor, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events};

    return epoll_ctl(sensor->poll, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int events_open(struct sensor *sensor, struct error *error)
{
    sensor->poll = epoll_create1(EPOLL_CLOEXEC);
    /* Not `mounts` itself, whose event the epoll set would use up by looking at it. */
    sensor->mounts_bell = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    sensor->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (sensor->poll < 0 || sensor->timer < 0 || events_add(sensor, sensor->timer, EPOLLIN) < 0 ||
        events_add(sensor, sensor->bell ? sensor->maps[MAP_SCAN_BELL] : sensor->inotify, EPOLLIN) <
            0 ||
        events_add(sensor, sensor->mounts_bell, EPOLLPRI) < 0)
        return error_errno(error, errno, "cannot wait for changes to files and mounts");
    events_tick(sensor);
    return 0;
}

static void set_ticking(struct sensor *sensor, bool ticking)
{
    struct timespec period = {.tv_nsec = ticking ? TICK_NS : 0};

    if (ticking != sensor->ticking)
        timerfd_settime(sensor->timer, 0, &(struct itimerspec){period, period}, NULL);
    sensor->ticking = ticking;
}

void events_tick(struct sensor *sensor)
{
    set_ticking(sensor, true);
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

static bool has_upkeep(const struct sensor *sensor)
{
    for (uint32_t slot = 0; slot < sensor->globals->policy_end; slot++) {
        if (sensor->slots[slot].retired || sensor->slots[slot].stale)
            return true;
    }
    return false;
}

/* Takes stale policies in turn for a bounded time, and rests for as long, so records keep moving.
 */
static int rescan_some(struct sensor *sensor, struct error *error)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC), now = start;
    uint32_t end = sensor->globals->policy_end;
    int r = 0;

    for (uint32_t i = 0; r == 0 && i < end && now - start < RESCAN_NS; i++) {
        uint32_t slot = sensor->next_stale++ % end;

        if (!sensor->slots[slot].stale)
            continue;
        events_tick(sensor);
        if (start < sensor->next_rescan)
            return 0;
        r = guard_rescan(sensor, slot, error);
        now = clock_ns(CLOCK_MONOTONIC);
    }
    if (now != start)
        sensor->next_rescan = now + (now - start);
    return r;
}

static int program_of(int link)
{
    struct bpf_link_info facts = {0};
    uint32_t size = sizeof(facts);

    return bpf_obj_get_info_by_fd(link, &facts, &size) < 0 ? -1
                                                           : bpf_prog_get_fd_by_id(facts.prog_id);
}

/* The kernel skips a tracepoint's program on a CPU that is still running it for another task. */
static uint64_t count_missed_runs(struct sensor *sensor)
{
    uint64_t missed = 0;

    for (size_t i = 0; i < sensor->link_count; i++) {
        struct bpf_prog_info program = {0};
        uint32_t size = sizeof(program);

        if (i == sensor->program_count)
            *ARRAY_PUSH(sensor->programs, sensor->program_count) = -1;
        if (sensor->programs[i] < 0)
            sensor->programs[i] = program_of(sensor->links[i]);
        if (bpf_obj_get_info_by_fd(sensor->programs[i], &program, &size) == 0)
            missed += program.recursion_misses;
    }
    return missed;
}

/* Gives one enum sensor_trouble at most. The others wait in their counters. */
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
    count = count_missed_runs(sensor) - globals->runs_missed;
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

static bool has_responder_died(struct sensor *sensor)
{
    struct pollfd responder = {.fd = sensor->responder, .events = POLLRDHUP};
    bool died = sensor->responder_died;

    if (poll(&responder, 1, 0) > 0) {
        close_fd(&sensor->responder);
        died = true;
    }
    sensor->responder_died = false;
    return died;
}

unsigned sensor_maintain(struct sensor *sensor, struct error *error)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), ticks;
    bool ticked = read(sensor->timer, &ticks, sizeof(ticks)) > 0;

    if (has_responder_died(sensor)) {
        error_format(error, 0, "the compat responder has died, so guarded files can be opened");
        return SENSOR_RESPONDER_DIED;
    }
    if (sensor->attempts_unsettled) {
        sensor->attempts_unsettled = false;
        if (attempts_settle(sensor, error) < 0)
            return SENSOR_ATTEMPTS_FAILED;
    }
    watches_read(sensor);
    if (rescan_some(sensor, error) < 0 || guard_take_gaps(sensor, error) < 0)
        return SENSOR_SCAN_FAILED;
    if (ticked) {
        policies_collect(sensor);
        set_ticking(sensor, has_upkeep(sensor));
        sensor->unchecked = true;
    }
    if (!sensor->unchecked || now < sensor->next_check)
        return 0;
    sensor->unchecked = has_sessions(sensor);
    sensor->next_check = now + CHECK_NS;
    return check_kernel(sensor, error);
}

int sensor_recover(struct sensor *sensor, struct error *error)
{
    int r = sensor->responder < 0 ? marks_start(sensor, error) : 0;

    for (uint32_t slot = 0; r == 0 && slot < sensor->globals->policy_end; slot++)
        r = guard_rescan(sensor, slot, error);
    return r;
}
