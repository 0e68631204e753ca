#include "cli/client.h"
#include "sensor/engine/open.h"
#include "sensor/engine/pins.h"
#include "sensor/sensor.h"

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
