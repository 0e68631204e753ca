#include "base/clock.h"
#include "cli/client.h"
#include "cli/sessions_past.h"
#include "daemon/listing.h"

/* `running` is the collector's whole list, with its heading or brackets; or null. */
static void put_running(struct buf *out, const char *running, bool json)
{
    const char *rows = running ? strchr(running, json ? '[' : '\n') : NULL;

    if (json && rows && rows[1] == '{' && out->data[out->size - 1] == '}')
        buf_putc(out, ',');
    buf_puts(out, rows ? rows + 1 : json ? "]\n" : "");
}

static int list_all(const char *state, const struct buf *request, bool json, struct error *error)
{
    struct past_options past = {state, json, NULL, clock_ns(CLOCK_REALTIME)};
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf out = {0};
    struct message reply = {0};
    int r = link_connect(&link, state, error);

    if (r == 0)
        r = link_ask(&link, request, -1, &reply, error);
    if (r < 0 && r != -ECONNREFUSED)
        return r;
    past.running = message_string(&reply, TAG_TEXT);
    buf_puts(&out, json ? "[" : SESSIONS_HEADING);
    if ((r = past_sessions_put(&out, &past, error)) < 0)
        return r;
    put_running(&out, past.running, json);
    fwrite(out.data, 1, out.size, stdout);
    say_notes(&reply);
    return r || message_number(&reply, TAG_STATUS, 0);
}

static int sessions_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    bool json = false, all = false;
    const struct cli_option options[] = {
        {"all", NULL, "Also list the past sessions that the journal holds", NULL, &all},
        STATE_OPTION(state),
        JSON_OPTION(json),
        {0},
    };
    AUTO_BUF struct buf request = {0};
    struct error error;
    int r;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands");
    message_begin(&request, MESSAGE_SESSIONS);
    message_put_number(&request, TAG_JSON, json);
    if (!all)
        return client_ask(state, &request);
    if ((r = list_all(state, &request, json, &error)) < 0)
        say("%s", error.message);
    return r != 0;
}

COMMAND(sessions, "sessions", "[OPTION...]", "List the running sessions, or past ones too",
        sessions_main);
