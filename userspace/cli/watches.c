#include "cli/client.h"

static int watches_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false;
    const struct cli_option options[] = {STATE_OPTION(state), JSON_OPTION(json), {0}};
    AUTO_BUF struct buf request = {0};

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands");
    message_begin(&request, MESSAGE_WATCHES);
    message_put_number(&request, TAG_JSON, json);
    return client_ask(state, &request);
}

COMMAND(watches, "watches", "[OPTION...]", "List the watched cgroups", watches_main);
