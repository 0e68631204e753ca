#include "cli/client.h"

static int unwatch_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false;
    const struct cli_option options[] = {STATE_OPTION(state), JSON_OPTION(json), {0}};
    int first = cli_parse(command, options, false, argc, argv);
    AUTO_BUF struct buf request = {0};

    if (argc - first != 1)
        return cli_misuse(command, "name one watch, by its id or its cgroup");
    message_begin(&request, MESSAGE_UNWATCH);
    message_put_string(&request, TAG_TARGET, argv[first]);
    message_put_number(&request, TAG_JSON, json);
    return client_ask(state, &request);
}

COMMAND(unwatch, "unwatch", "[OPTION...] ID|PATH",
        "End a watch; the sessions that came of it stay confined", unwatch_main);
