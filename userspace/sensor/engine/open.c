#include "sensor/engine/open.h"

#include <fcntl.h>

#include "sensor/core.h"
#include "sensor/destroy.h"
#include "sensor/engine/load.h"
#include "sensor/engine/pins.h"
#include "sensor/engine/proof.h"
#include "sensor/engine/ring.h"
#include "sensor/engine/upkeep.h"
#include "sensor/fanotify/marks.h"
#include "sensor/host.h"
#include "sensor/labels/changes.h"
#include "sensor/labels/policies.h"
#include "sensor/labels/scans.h"
#include "sensor/nscd.h"

DEFINE_CLEANUP(struct sensor *, sensor_close)

/* What an engine cannot enforce. docs/threat-model.md lists the same ids. */
static const struct gap compat_gaps[] = {
    {"root", "root inside a session can switch picket off"},
    {"operations",
     "another process's memory and environment are held only in /proc, by killing the "
     "reader; ptrace, input pushed into a terminal, packet sockets, bpf(), modules and raw disks "
     "are not denied"},
    {"late-files", "a guarded file that picket has yet to mark, or that is under an overlay before "
                   "Linux 6.5, is caught only as its open returns, by killing the process; "
                   "io_uring, another thread or a new name can get past"},
    {"writes", "truncate, rename, link, delete and chmod of a guarded file are not denied, and "
               "exec rules miss the dynamic linker"},
    {"sockets",
     "a guarded socket under another name, or a tmux or screen server, is caught only by "
     "a mask, with no event, or by killing the process; io_uring and datagrams can get "
     "past"},
    {"descriptors", "files and sockets that are passed into a session are not judged"},
    {"mptcp", "MPTCP sockets are refused"},
    {"record", "changes to files are not recorded when made through io_uring or 32-bit calls, and "
               "past a long symbolic link their paths are as spelled; so is a script's"},
};

static const struct gap no_unix_hooks = {
    "sockets-unspelled", "this kernel has no cgroup hook for unix sockets (Linux 6.7): a guarded "
                         "one is masked, with no event, or its caller is killed"};

static const struct gap no_send_hook = {
    "proxy-claims", "this kernel has no tracepoint for sends (Linux 6.3): what is asked of a proxy "
                    "on a unix socket is not recorded"};

static const struct gap no_socket_destroy = {
    "socket-destroy", "this kernel cannot destroy sockets (the tcp_diag module, with "
                      "CONFIG_INET_DIAG_DESTROY=y): a DNS query that is refused over TCP waits for "
                      "its caller's time limit, and does not fail at once"};

static const struct gap no_nscd_relay = {
    "nscd", "this kernel cannot redirect a unix socket (Linux 6.7): accounts that only nscd knows "
            "do not resolve in a session, unless the rule dns.name.resolver is off"};

static struct gap *gaps_list(const struct sensor *sensor)
{
    struct gap *gaps = NULL;
    size_t count = 0;

    if (sensor->info.engine == ENGINE_COMPAT) {
        for (size_t i = 0; i < ARRAY_SIZE(compat_gaps); i++)
            *ARRAY_PUSH(gaps, count) = compat_gaps[i];
        if (!sensor->has_unix_hooks)
            *ARRAY_PUSH(gaps, count) = no_unix_hooks;
        if (!sensor->has_send_hook)
            *ARRAY_PUSH(gaps, count) = no_send_hook;
    }
    if (!destroy_is_possible())
        *ARRAY_PUSH(gaps, count) = no_socket_destroy;
    if (!sensor->has_unix_hooks && nscd_is_present())
        *ARRAY_PUSH(gaps, count) = no_nscd_relay;
    *ARRAY_PUSH(gaps, count) = (struct gap){0};
    return gaps;
}

static struct sensor *sensor_new(const struct sensor_options *options)
{
    struct sensor *sensor = xcalloc(1, sizeof(*sensor));

    sensor->options = *options;
    sensor->info.pins = pins_folder(options->state);
    sensor->state = sensor->request = sensor->poll = sensor->timer = -1;
    for (int i = 0; i < MAP_COUNT; i++)
        sensor->maps[i] = -1;
    scans_open(sensor);
    return sensor;
}

void sensor_close(struct sensor *sensor)
{
    if (!sensor)
        return;
    scans_close(sensor);
    changes_close(sensor);
    policy_slots_close(sensor);
    rings_close(sensor);
    nscd_close(sensor);
    programs_close(sensor);
    marks_close(sensor);
    close_fd(&sensor->poll);
    close_fd(&sensor->timer);
    close_fd(&sensor->state);
    free(sensor->gaps);
    free(sensor->info.pins);
    free(sensor);
}

/*
 * If adopted sessions have filled the maps, the proof has no room. The collector must still start,
 * since only it can end those sessions.
 */
static int prove(struct sensor *sensor, struct error *error)
{
    int r = proof_run(sensor, error);

    if (r != -ENOSPC || !sensor->info.adopted)
        return r;
    snprintf(sensor->info.unproved, sizeof(sensor->info.unproved), "%.511s", error->message);
    return 0;
}

static int open_engine(const struct sensor_options *options, enum engine engine, bool adopt,
                       struct sensor **out, struct error *error)
{
    CLEANUP(sensor_close_p) struct sensor *sensor = sensor_new(options);
    AUTO_FREE char *folder =
        options->transient ? NULL : pins_engine_folder(sensor->info.pins, engine);
    int r;

    sensor->info.engine = engine;
    sensor->info.adopted = adopt;
    sensor->attempts_unsettled = adopt;
    sensor->state = open(options->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sensor->state < 0)
        return error_errno(error, errno, "cannot open %s", options->state);
    if ((engine == ENGINE_LSM && !adopt && (r = host_check_lsm(error)) < 0) ||
        (r = programs_open(sensor, folder, error)) < 0 || (r = rings_open(sensor, error)) < 0 ||
        (r = sensor_upkeep_open(sensor, error)) < 0 || (r = changes_open(sensor, error)) < 0 ||
        (r = marks_open(sensor, error)) < 0 || (r = policy_slots_open(sensor, error)) < 0 ||
        (r = prove(sensor, error)) < 0) {
        if (!adopt && !options->transient)
            sensor_unload(options->state, NULL);
        return r;
    }
    sensor->gaps = gaps_list(sensor);
    *out = take_ptr(sensor);
    return 0;
}

static int open_new(const struct sensor_options *options, struct sensor **out, struct error *error)
{
    struct error why_not = {0};
    int r;

    if (options->engine != ENGINE_AUTO)
        return open_engine(options, options->engine, false, out, error);
    if (open_engine(options, ENGINE_LSM, false, out, &why_not) == 0)
        return 0;
    r = open_engine(options, ENGINE_COMPAT, false, out, error);
    if (r < 0)
        error_prefix(error, "lsm: %.400s; compat", why_not.message);
    else
        snprintf((*out)->info.fallback, sizeof((*out)->info.fallback), "%.511s", why_not.message);
    return r;
}

static int open_pinned(const struct sensor_options *options, enum engine engine,
                       struct sensor **out, struct error *error)
{
    struct error why_not = {"sessions that began under compat are still running"};
    int r;

    if (options->engine != ENGINE_AUTO && options->engine != engine)
        return error_set(error, EBUSY, "sessions of %s are still running under the %s engine",
                         options->state, engine_name(engine));
    r = open_engine(options, engine, true, out, error);
    if (r == 0 && options->engine == ENGINE_AUTO && engine == ENGINE_COMPAT) {
        host_check_lsm(&why_not);
        snprintf((*out)->info.fallback, sizeof((*out)->info.fallback), "%.511s", why_not.message);
    }
    return r;
}

static int open_any(const struct sensor_options *options, struct sensor **out, struct error *error)
{
    AUTO_FREE char *pins = pins_folder(options->state);
    AUTO_FREE char *folder = NULL;
    int r = host_check(error);

    if (r < 0)
        return r;
    if (options->transient)
        return open_new(options, out, error);
    if ((r = host_mount_bpffs(error)) < 0)
        return r;
    if ((r = pins_engine(pins)) < 0)
        return error_set(error, r,
                         "%s is from a picket that this one cannot take over from: end its "
                         "sessions, then run 'picket unload'",
                         pins);
    folder = pins_engine_folder(pins, (enum engine)r);
    if (r != ENGINE_AUTO && pins_have_sessions(folder))
        return open_pinned(options, (enum engine)r, out, error);
    r = sensor_unload(options->state, error);
    return r < 0 ? r : open_new(options, out, error);
}

int sensor_open(const struct sensor_options *options, struct sensor **out, struct error *error)
{
    int r = open_any(options, out, error);

    /* The kernel's types take megabytes, and are not needed after this. */
    host_free_types();
    return r;
}

int sensor_unload(const char *state, struct error *error)
{
    AUTO_FREE char *pins = pins_folder(state);
    AUTO_CLOSE int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = pins_unload(pins, error);

    if (r >= 0 && folder >= 0)
        marks_stop(folder);
    return r;
}
