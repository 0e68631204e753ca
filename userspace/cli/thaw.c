#include "cli/client.h"

static int thaw_main(const struct command *command, int argc, char **argv)
{
    return client_control(command, MESSAGE_THAW, argc, argv);
}

COMMAND(thaw, "thaw", "[OPTION...] ID|last", "Let a frozen session go on", thaw_main);
