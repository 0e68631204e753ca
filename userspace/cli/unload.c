#include "cli/client.h"
#include "sensor/sensor.h"

static int unload(const char *path, bool force, struct error *error)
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
    return lock < 0 ? lock : sensor_unload(state.path, error);
}

static int unload_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool force = false;
    const struct cli_option options[] = {
        STATE_OPTION(state),
        {"force", NULL, "Stop a running collector or daemon first", NULL, &force},
        {0},
    };
    struct error error;
    int r;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands");
    r = unload(state, force, &error);
    if (r < 0) {
        say("%s", error.message);
        return 1;
    }
    puts(r ? "unloaded; any process that was in a session is no longer confined"
           : "nothing was loaded");
    return 0;
}

COMMAND(unload, "unload", "[OPTION...]", "Remove picket from the kernel, lifting every denial",
        unload_main);
