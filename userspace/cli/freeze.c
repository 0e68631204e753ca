#include "cli/client.h"

static int freeze_main(const struct command *command, int argc, char **argv)
{
    return client_control(command, MESSAGE_FREEZE, argc, argv);
}

COMMAND(freeze, "freeze", "[OPTION...] ID|last", "Suspend every process of a session", freeze_main);
