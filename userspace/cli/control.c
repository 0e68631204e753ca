/* The commands that send the collector one request and print its reply. */
#include <ctype.h>

#include "base/json.h"
#include "cli/client.h"
#include "cli/policy_setting.h"
#include "event/names.h"
#include "ipc/policy_message.h"

static int send_request(const char *state, enum message_type type, const char *target, bool json)
{
    AUTO_BUF struct buf request = {0};

    message_begin(&request, type);
    message_put_string(&request, TAG_TARGET, target);
    message_put_number(&request, TAG_JSON, json);
    return client_ask(state, &request);
}

static int control_main(const struct command *command, int argc, char **argv)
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
    return send_request(state, command->request, session ?: argv[first], json);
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

COMMAND(freeze, "freeze", "[OPTION...] ID|last", "Suspend every process of a session", control_main,
        MESSAGE_FREEZE);
COMMAND(thaw, "thaw", "[OPTION...] ID|last", "Let a frozen session go on", control_main,
        MESSAGE_THAW);
COMMAND(kill, "kill", "[OPTION...] ID|last", "Kill every process of a session", control_main,
        MESSAGE_KILL);
COMMAND(watches, "watches", "[OPTION...]", "List the watched cgroups", watches_main);
COMMAND(unwatch, "unwatch", "[OPTION...] ID|PATH",
        "End a watch; the sessions that came of it stay confined", unwatch_main);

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

static int apply_main(const struct command *command, int argc, char **argv)
{
    const char *state = state_default();
    const char *session = NULL, *file = NULL, *profile = NULL, *mode = NULL;
    bool revert = false;
    const struct cli_option options[] = {
        {"policy", "FILE", "The policy, if it is not given as the operand", &file},
        {"profile", "NAME", "A shipped policy, in place of a file", &profile},
        {"session", "ID", "Replace this session's own policy, not the administrator's", &session},
        {"mode", "enforce|audit", "With --session: change its mode too", &mode},
        {"revert", NULL, "Go back to the policy of the daemon's configuration", NULL, &revert},
        STATE_OPTION(state),
        {0},
    };
    int first = cli_parse(command, options, false, argc, argv);
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    AUTO_BUF struct buf request = {0};
    struct error error;

    if (argc - first + !!file + !!profile + revert != 1)
        return cli_misuse(command, "give one policy file, or --profile, or --revert");
    if (revert && session)
        return cli_misuse(command, "--revert is for the administrator's policy, not a session's");
    if (mode && !session)
        return cli_misuse(command, "--mode needs --session; the administrator's is in the file");
    if (revert) {
        message_begin(&request, MESSAGE_REVERT);
        return client_ask(state, &request);
    }
    if (policy_load_as(NULL, file ?: argv[first], profile, &policy, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    message_begin(&request, MESSAGE_APPLY);
    message_put_policy(&request, policy);
    message_put_string(&request, TAG_TARGET, session);
    message_put_number(&request, TAG_MODE, mode_from_name(mode));
    return client_ask(state, &request);
}

COMMAND(policy_apply, "policy apply", "[OPTION...] FILE", "Replace a policy in running sessions",
        apply_main);
