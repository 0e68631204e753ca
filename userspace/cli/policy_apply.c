#include "cli/client.h"
#include "cli/policy_setting.h"
#include "ipc/policy_message.h"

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
