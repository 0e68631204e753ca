/* The commands that send the collector one short request and print its reply. */
#include "cli/client.h"

static int send_request(const char *state, enum message_type type, const char *target, bool json)
{
    AUTO_BUF struct buf request = {0};

    message_begin(&request, type);
    message_put_string(&request, TAG_TARGET, target);
    message_put_number(&request, TAG_JSON, json);
    return client_ask(state, &request);
}

static int control(const struct command *command, enum message_type type, int argc, char **argv)
{
    const char *state = state_default();
    const char *session = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"session", "ID", "The session, if it is not given as the operand", &session},
        STATE_OPTION(state),
        JSON_OPTION(json),
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);

    if (argc - first != !session)
        return cli_misuse(command, "name one session, by its id or as 'last'");
    return send_request(state, type, session ?: argv[first], json);
}

static int freeze_main(const struct command *command, int argc, char **argv)
{
    return control(command, MESSAGE_FREEZE, argc, argv);
}

static int thaw_main(const struct command *command, int argc, char **argv)
{
    return control(command, MESSAGE_THAW, argc, argv);
}

static int kill_main(const struct command *command, int argc, char **argv)
{
    return control(command, MESSAGE_KILL, argc, argv);
}

static int watches_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false;
    const struct cli_option options[] = {STATE_OPTION(state), JSON_OPTION(json), {0}};

    cli_parse_options(command, options, argc, argv);
    return send_request(state, MESSAGE_WATCHES, NULL, json);
}

static int unwatch_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false;
    const struct cli_option options[] = {STATE_OPTION(state), JSON_OPTION(json), {0}};
    int first = cli_parse(command, options, false, argc, argv);

    if (argc - first != 1)
        return cli_misuse(command, "name one watch, by its id or its cgroup");
    return send_request(state, MESSAGE_UNWATCH, argv[first], json);
}

COMMAND(freeze, "freeze", "[OPTION...] ID|last", "Suspend every process of a session", freeze_main);
COMMAND(thaw, "thaw", "[OPTION...] ID|last", "Let a frozen session go on", thaw_main);
COMMAND(kill, "kill", "[OPTION...] ID|last", "Kill every process of a session", kill_main);
COMMAND(watches, "watches", "[OPTION...]", "List the watched cgroups", watches_main);
COMMAND(unwatch, "unwatch", "[OPTION...] ID|PATH",
        "End a watch; the sessions that came of it stay confined", unwatch_main);
