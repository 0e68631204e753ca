#include "base/json.h"
#include "cli/client.h"

static int status_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false;
    const struct cli_option options[] = {STATE_OPTION(state), JSON_OPTION(json), {0}};
    AUTO_BUF struct buf request = {0};
    AUTO_BUF struct buf out = {0};
    struct error error;
    int r;

    cli_parse_options(command, options, argc, argv);
    message_begin(&request, MESSAGE_STATUS);
    message_put_number(&request, TAG_JSON, json);
    r = client_try(state, &request, &error);
    if (r >= 0)
        return r;
    if (!json)
        return cli_fail(&error, 1);
    json_begin(&out, NULL);
    json_put_bool(&out, "running", false);
    json_put_bool(&out, "enforcing", false);
    json_put_bool(&out, "healthy", false);
    json_put_string(&out, "reason", error.message);
    json_end(&out);
    puts(buf_string(&out));
    return 1;
}

COMMAND(status, "status", "[OPTION...]", "Say whether a daemon is up, enforcing and recording",
        status_main);
