#include "cli/client.h"

int client_try(const char *state, const struct buf *request, struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    struct message reply;
    int r = link_connect(&link, state, error);

    if (r == 0)
        r = link_ask(&link, request, -1, &reply, error);
    return r < 0 ? r : client_print(&reply);
}

int client_print(const struct message *reply)
{
    fputs(message_string(reply, TAG_TEXT) ?: "", stdout);
    fflush(stdout);
    say_notes(reply);
    return message_number(reply, TAG_STATUS, 0) != 0;
}

int client_ask(const char *state, const struct buf *request)
{
    struct error error;
    int r = client_try(state, request, &error);

    if (r < 0)
        say("%s", error.message);
    return r != 0;
}

int client_control(const struct command *command, enum message_type type, int argc, char **argv)
{
    const char *state = state_default();
    const char *session = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"session", "ID", "The session, if it is not given as the operand", &session, NULL},
        STATE_OPTION(state),
        JSON_OPTION(json),
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);
    AUTO_BUF struct buf request = {0};

    if (argc - first != !session)
        return cli_misuse(command, "name one session, by its id or as 'last'");
    message_begin(&request, type);
    message_put_string(&request, TAG_TARGET, session ?: argv[first]);
    message_put_number(&request, TAG_JSON, json);
    return client_ask(state, &request);
}
