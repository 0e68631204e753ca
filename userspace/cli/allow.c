#include <ctype.h>

#include "cli/client.h"
#include "event/names.h"

/* Returns nanoseconds, or 0 if the text is not a duration. */
static uint64_t parse_duration(const char *text)
{
    const uint64_t later = UINT64_MAX;
    size_t digits = strspn(text, "0123456789");
    uint64_t earlier;

    /* time_parse() reads "30m" as the time 30 minutes before `later`. */
    if (!digits || !isalpha((unsigned char)text[digits]) || text[digits + 1] ||
        !time_parse(text, later, &earlier))
        return 0;
    return later - earlier;
}

static int allow_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    const char *session = NULL, *duration = NULL, *revoke = NULL;
    bool list = false, json = false;
    const struct cli_option options[] = {
        {"session", "ID", "The session, if you have several", &session},
        {"for", "TIME", "How long, as in 90s, 10m or 2h (default: 30m)", &duration},
        {"list", NULL, "Show the grants that are in force", NULL, &list},
        {"revoke", "ID", "End a grant now", &revoke},
        STATE_OPTION(state),
        JSON_OPTION(json),
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);
    uint64_t span = parse_duration(duration ?: "30m");
    AUTO_FREE char *cwd = realpath(".", NULL);
    AUTO_BUF struct buf request = {0};

    if (list + (revoke != NULL) + (first < argc || duration) > 1)
        return cli_misuse(command, "give what to allow, or --list, or --revoke");
    if (!span || span > GRANT_DURATION_MAX)
        return cli_misuse(command, "--for takes a time from 1s to 7d, such as 30m, not '%s'",
                          duration);
    message_begin(&request, list ? MESSAGE_GRANTS : revoke ? MESSAGE_REVOKE : MESSAGE_ALLOW);
    message_put_string(&request, TAG_TARGET, revoke ?: session);
    message_put_number(&request, TAG_JSON, json);
    message_put_number(&request, TAG_DURATION, span);
    message_put_string(&request, TAG_CWD, cwd);
    for (int i = first; i < argc; i++)
        client_put_grant(&request, argv[i]);
    return client_ask(state, &request);
}

COMMAND(allow, "allow", "[OPTION...] [EVENT|PATH|HOST|RULE|PRESET]...",
        "Lift the last denial, or what is named, in a running session for a time", allow_main);
