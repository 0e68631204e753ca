/* picket doctor and unload, which work on the kernel without a collector. */
#include <sys/utsname.h>

#include "base/json.h"
#include "cli/client.h"
#include "sensor/engine/open.h"
#include "sensor/engine/pins.h"
#include "sensor/sensor.h"

DEFINE_CLEANUP(struct sensor *, sensor_close)

/* If no engine works, `sensor` is null and `problem` says why. */
static void print_json(struct sensor *sensor, const char *kernel, const char *problem)
{
    const struct sensor_info *info = sensor ? sensor_info(sensor) : NULL;
    AUTO_BUF struct buf out = {0};

    json_begin(&out, NULL);
    json_put_string(&out, "kernel", kernel);
    json_put_string(&out, "engine", info ? engine_name(info->engine) : NULL);
    json_put_bool(&out, "proved", info != NULL);
    json_put_string(&out, "fallback", info && *info->fallback ? info->fallback : NULL);
    json_put_string(&out, "error", info ? NULL : problem);
    json_begin_list(&out, "gaps");
    for (const struct gap *gap = sensor ? sensor_gaps(sensor) : NULL; gap && gap->id; gap++) {
        json_begin(&out, NULL);
        json_put_string(&out, "id", gap->id);
        json_put_string(&out, "text", gap->text);
        json_end(&out);
    }
    json_end_list(&out);
    json_end(&out);
    puts(buf_string(&out));
}

static void print_text(struct sensor *sensor, const char *kernel, const char *problem, bool chosen)
{
    const struct sensor_info *info = sensor ? sensor_info(sensor) : NULL;

    printf("Kernel:  %s\n", kernel);
    if (!info) {
        printf("Engine:  none, so picket cannot protect anything here\nWhy:     %s\n", problem);
        return;
    }
    printf("Engine:  %s\n", engine_name(info->engine));
    if (*info->fallback)
        printf("Why:     lsm is not available: %s\n", info->fallback);
    else
        printf("Why:     %s\n",
               chosen ? "--engine asked for it" : "this kernel runs BPF-LSM programs");
    puts("Proof:   the kernel denied a decoy file, a decoy address and a decoy packet");
    puts(sensor_gaps(sensor)->id ? "Not held by this engine:" : "Gaps:    none");
    for (const struct gap *gap = sensor_gaps(sensor); gap->id; gap++)
        printf("  %-12s %s\n", gap->id, gap->text);
}

/* Loads an engine for a moment, beside any that is running, and says how it went. */
static int examine(const struct sensor_options *options, bool json)
{
    CLEANUP(sensor_close_p) struct sensor *sensor = NULL;
    struct error error = {0};
    struct utsname system;

    uname(&system);
    sensor_open(options, &sensor, &error);
    if (json)
        print_json(sensor, system.release, error.message);
    else
        print_text(sensor, system.release, error.message, options->engine != ENGINE_AUTO);
    return sensor ? 0 : 1;
}

static int doctor(const struct command *command, int argc, char **argv)
{
    const char *engine = "auto";
    bool json = false;
    const struct cli_option table[] = {
        {"engine", "auto|lsm|compat", "the engine to try (auto)", &engine},
        {"json", NULL, "print one JSON object", .flag = &json},
        {0},
    };
    char in_run[] = "/run/picket-doctor.XXXXXX", in_tmp[] = "/tmp/picket-doctor.XXXXXX";
    struct sensor_options options = {.transient = true};
    int status;

    if (cli_parse(command, table, false, argc, argv) < argc)
        return cli_misuse(command, "doctor takes no arguments");
    engine_from_name(engine, &options.engine);
    options.state = mkdtemp(in_run) ?: mkdtemp(in_tmp);
    if (!options.state) {
        say("cannot make a folder for the decoy in /run or /tmp: %s", strerror(errno));
        return EXIT_PICKET_FAILED;
    }
    status = examine(&options, json);
    rmdir(options.state);
    return status;
}

COMMAND(doctor, "doctor", "[OPTION...]", "Say which engine this host gets, and prove a denial",
        doctor);

static int unload(const char *path, bool force, bool if_idle, struct error *error)
{
    CLEANUP(state_close) struct state state = {0};
    AUTO_CLOSE int lock = -1;
    int r;

    if (geteuid() != 0)
        return error_set(error, EPERM, "only root can unload picket");
    r = state_open(path, &state, error);
    if (r < 0)
        return r;
    lock = force ? link_take_over(&state, true, error) : state_lock(&state, error);
    if (lock == -EWOULDBLOCK && !force)
        return error_set(error, EBUSY, "a collector is running on %s; stop it, or add --force",
                         state.path);
    if (lock < 0)
        return lock;
    if (if_idle && sensor_holds_sessions(state.path))
        return error_set(error, EBUSY, "the kernel holds sessions of %s", state.path);
    return sensor_unload(state.path, error);
}

static int unload_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool force = false;
    bool if_idle = false;
    const struct cli_option options[] = {
        STATE_OPTION(state),
        {"force", NULL, "Stop a running collector or daemon first", NULL, &force},
        {"if-idle", NULL, "Fail if the kernel holds a session", NULL, &if_idle},
        {0},
    };
    struct error error;
    int r;

    cli_parse_options(command, options, argc, argv);
    if (force && if_idle)
        return cli_misuse(command, "give --force or --if-idle, not both");
    r = unload(state, force, if_idle, &error);
    if (r < 0)
        return cli_fail(&error, 1);
    puts(r ? "unloaded; any process that was in a session is no longer confined"
           : "nothing was loaded");
    return 0;
}

COMMAND(unload, "unload", "[OPTION...]", "Remove picket from the kernel, lifting every denial",
        unload_main);
