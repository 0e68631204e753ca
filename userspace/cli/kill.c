#include "cli/client.h"

static int kill_main(const struct command *command, int argc, char **argv)
{
    return client_control(command, MESSAGE_KILL, argc, argv);
}

COMMAND(kill, "kill", "[OPTION...] ID|last", "Kill every process of a session", kill_main);
