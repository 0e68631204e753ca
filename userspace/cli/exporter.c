#include "exporters/sink/exporter/exporter.h"
#include "cli/command.h"
#include "exporters/sink/protocol.h"

static int run_exporter(const struct command *command, int argc, char **argv)
{
    (void)argv;
    return argc == 1 ? exporter_main() : cli_misuse(command, "it takes no argument");
}

COMMAND(exporter, EXPORTER_COMMAND, "", NULL, run_exporter);
