/* Choosing an engine, and opening and closing it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/strings.h"
#include "policy/zones.h"
#include "sensor/destroy.h"
#include "sensor/hold.h"
#include "sensor/nscd.h"
#include "sensor/state.h"

static const char *const engine_names[] = {
    [ENGINE_AUTO] = "auto", [ENGINE_LSM] = "lsm", [ENGINE_COMPAT] = "compat"};

DEFINE_CLEANUP(struct sensor *, sensor_close)

const char *engine_name(enum engine engine)
{
    return engine_names[engine];
}

int engine_from_name(const char *name, enum engine *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(engine_names); i++) {
        if (strcmp(name, engine_names[i]) == 0) {
            *out = (enum engine)i;
            return 0;
        }
    }
    return -EINVAL;
}

static struct sensor *sensor_new(const struct sensor_options *options)
{
    struct sensor *sensor = xcalloc(1, sizeof(*sensor));

    sensor->options = *options;
    sensor->info.pins = pins_folder(options->state);
    sensor->state = sensor->request = sensor->poll = sensor->timer = -1;
    sensor->inotify = sensor->mounts = sensor->mounts_bell = sensor->responder = -1;
    sensor->attempt_program = sensor->attempt_link = sensor->nscd_relay = -1;
    for (int i = 0; i < MAP_COUNT; i++)
        sensor->maps[i] = -1;
    return sensor;
}

void sensor_close(struct sensor *sensor)
{
    if (!sensor)
        return;
    watches_close(sensor);
    for (uint32_t slot = 0; slot < PK_POLICIES_MAX; slot++)
        guard_forget(sensor, slot);
    strings_free(&sensor->untold);
    rings_close(sensor);
    while (sensor->program_count)
        close_fd(&sensor->programs[--sensor->program_count]);
    free(sensor->programs);
    nscd_close(sensor);
    engine_release(sensor);
    close_fd(&sensor->responder);
    if (sensor->options.transient && sensor->state >= 0)
        marks_stop(sensor->state);
    close_fd(&sensor->state);
    close_fd(&sensor->poll);
    close_fd(&sensor->timer);
    close_fd(&sensor->mounts);
    close_fd(&sensor->mounts_bell);
    free(sensor->gaps);
    free(sensor->info.pins);
    free(sensor);
}

static int load_zones(struct sensor *sensor, struct error *error)
{
    CLEANUP(image_free) struct image zones = {0};
    int r = zones_compile(sensor->info.seed, &zones);

    if (r < 0)
        return error_errno(error, r, "cannot build the table of DNS zones");
    if (sensor_policy_adopt(sensor, PK_ZONES_SLOT, &zones) < 0)
        r = image_upload(sensor, PK_ZONES_SLOT, &zones, error);
    sensor->slots[PK_ZONES_SLOT].image = NULL;
    return r;
}

static int find_responder(struct sensor *sensor, struct error *error)
{
    if (sensor->info.adopted && marks_connect(sensor) == 0)
        return 0;
    sensor->responder_died = sensor->info.adopted;
    return marks_start(sensor, error);
}

/* Only a collector can end the sessions that fill the maps, so one must be able to start. */
static int clear_and_prove(struct sensor *sensor, struct error *error)
{
    int r;

    if (sensor->info.adopted)
        policies_clear_leftovers(sensor);
    r = prove(sensor, error);
    if (r != -ENOSPC || !sensor->info.adopted)
        return r;
    snprintf(sensor->info.unproved, sizeof(sensor->info.unproved), "%.511s", error->message);
    return 0;
}

static void add_gap(struct sensor *sensor, const char *id, const char *text)
{
    size_t count = 0;

    while (sensor->gaps[count].id)
        count++;
    sensor->gaps = xreallocarray(sensor->gaps, count + 2, sizeof(*sensor->gaps));
    sensor->gaps[count] = (struct gap){id, text};
    sensor->gaps[count + 1] = (struct gap){0};
}

/* What the host lacks, on either engine. */
static void add_host_gaps(struct sensor *sensor)
{
    if (!destroy_is_possible())
        add_gap(sensor, "socket-destroy",
                "this kernel cannot destroy sockets (the tcp_diag module, with "
                "CONFIG_INET_DIAG_DESTROY=y): a DNS query that is refused over TCP waits for its "
                "caller's time limit, and does not fail at once");
    if (!sensor->judges_unix_calls && nscd_is_present())
        add_gap(sensor, "nscd",
                "this kernel cannot redirect a unix socket (Linux 6.7): accounts that only nscd "
                "knows do not resolve in a session, unless the rule dns.name.resolver is off");
}

static int open_engine(const struct sensor_options *options, enum engine engine, bool adopt,
                       struct sensor **out, struct error *error)
{
    CLEANUP(sensor_close_p) struct sensor *sensor = sensor_new(options);
    AUTO_FREE char *folder =
        options->transient ? NULL : pins_engine_folder(sensor->info.pins, engine);
    int r;

    sensor->info.engine = engine;
    sensor->info.adopted = sensor->attempts_unsettled = adopt;
    sensor->state = open(options->state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sensor->state < 0)
        return error_errno(error, errno, "cannot open %s", options->state);
    if ((engine == ENGINE_LSM && !adopt && (r = host_check_lsm(error)) < 0) ||
        (r = engine_load(sensor, folder, error)) < 0 || (r = rings_open(sensor, error)) < 0 ||
        (r = watches_open(sensor, error)) < 0 || (r = events_open(sensor, error)) < 0 ||
        (r = load_zones(sensor, error)) < 0 ||
        (engine == ENGINE_COMPAT && (r = find_responder(sensor, error)) < 0) ||
        (r = clear_and_prove(sensor, error)) < 0) {
        if (!adopt && !options->transient)
            sensor_unload(options->state, NULL);
        return r;
    }
    sensor->gaps = gaps_list(sensor);
    add_host_gaps(sensor);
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

    /* The kernel's types take megabytes, and are of no more use. */
    host_forget();
    return r;
}

int sensor_unload(const char *state, struct error *error)
{
    AUTO_FREE char *pins = pins_folder(state);
    AUTO_CLOSE int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r;

    if ((r = hold_take_over(pins, error)) < 0)
        return r;
    r = pins_remove(pins);
    if (r < 0)
        return error_errno(error, r, "cannot remove %s", pins);
    hold_sweep();
    rmdir(BPFFS "/picket");
    if (folder >= 0)
        marks_stop(folder);
    return r;
}

const struct sensor_info *sensor_info(const struct sensor *sensor)
{
    return &sensor->info;
}

const struct gap *sensor_gaps(const struct sensor *sensor)
{
    return sensor->gaps;
}
