#include "daemon/query_worker.h"
#include "cli/command.h"

static int run_query_worker(const struct command *command, int argc, char **argv)
{
    return argc == 2 ? query_worker_main(argv[1]) : cli_misuse(command, "it takes a state folder");
}

COMMAND(query_worker, QUERY_WORKER_COMMAND, "STATE", NULL, run_query_worker);
