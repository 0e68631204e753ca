/* picket doctor: loads an engine for a moment, beside any that is running, and says how it went. */
#include <sys/utsname.h>

#include "base/json.h"
#include "cli/command.h"
#include "sensor/engine/open.h"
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
