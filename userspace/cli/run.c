#include <fcntl.h>

#include "base/mem.h"
#include "base/same_file.h"
#include "cli/client.h"
#include "cli/policy_setting.h"
#include "ingest/variables.h"
#include "ipc/policy_message.h"
#include "launcher/launch.h"
#include "policy/launchers.h"
#include "policy/variables.h"

struct run_options {
    const char *policy, *profile, *mode, *engine, *record, *log, *format, *state, *user;
    const struct strings *allow;
    bool record_attempts;
};

/* Returns the shipped profile for the command. */
static const char *put_command(struct buf *start, char **argv)
{
    AUTO_BUF struct buf line = {0};

    for (; *argv && line.size <= COMMAND_BYTES_MAX; argv++)
        buf_append(&line, *argv, strlen(*argv) + 1);
    if (line.size > COMMAND_BYTES_MAX) {
        line.size = COMMAND_BYTES_MAX;
        line.data[line.size - 1] = '\0';
        message_put_number(start, TAG_COMMAND_CUT, 1);
    }
    message_put(start, TAG_COMMAND, line.data, line.size);
    return profile_for_arguments((struct text){line.data, line.size});
}

static void put_process_context(struct buf *start, const struct identity *identity)
{
    const struct user *user = &identity->user;
    AUTO_FREE char *cwd = realpath(".", NULL);
    AUTO_BUF struct buf secrets = {0};

    ingest_secret_variables(environ, &secrets);
    message_put(start, TAG_SECRET_VARIABLES, secrets.data, secrets.size);
    message_put_number(start, TAG_UID, user->uid);
    message_put_number(start, TAG_GID, user->gid);
    message_put_string(start, TAG_HOME, getenv("HOME"));
    message_put_string(start, TAG_CWD, cwd);
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = xmemdup(*entry, strcspn(*entry, "="));

        if (policy_reads_variable(name))
            message_put_string(start, TAG_VARIABLE, *entry);
    }
    for (size_t i = 0; i < identity->dropped.count; i++)
        message_put_string(start, TAG_VARIABLE, identity->dropped.items[i]);
}

/* The caller frees `*agent`. */
static int prepare(const struct run_options *options, const struct identity *identity, char **argv,
                   struct buf *start, char **agent, struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    bool implied = !options->policy && !options->profile;
    const char *profile;
    int r = implied ? 0
                    : policy_load_as(&identity->user, options->policy, options->profile, &policy,
                                     error);

    if (r < 0)
        return r;
    message_begin(start, MESSAGE_START);
    profile = put_command(start, argv);
    *agent = xstrdup(policy && policy->agent ? policy->agent : profile);
    if (implied)
        message_put_string(start, TAG_PROFILE, profile);
    else
        message_put_policy(start, policy);
    message_put_number(start, TAG_IMPLIED, implied);
    message_put_number(start, TAG_MODE, mode_from_name(options->mode));
    message_put_string(start, TAG_ENGINE, options->engine);
    message_put_string(start, TAG_RECORD, options->record);
    message_put_string(start, TAG_LOG_FORMAT, options->format);
    message_put_number(start, TAG_RECORD_ATTEMPTS, options->record_attempts);
    for (size_t i = 0; i < options->allow->count; i++)
        client_put_grant(start, options->allow->items[i]);
    put_process_context(start, identity);
    return 0;
}

static int run_main(const struct command *command, int argc, char **argv)
{
    CLEANUP(strings_free) struct strings allow = {0};
    struct run_options options = {.allow = &allow, .engine = "auto", .state = state_default()};
    const struct cli_option table[] = {
        {"policy", "FILE", "The policy to apply", &options.policy},
        {"profile", "NAME", "A shipped policy (default: that of the agent)", &options.profile},
        {"mode", "enforce|audit", "Deny, or only report (default: as the policy says)",
         &options.mode},
        {"allow", "WHAT", "Lift a preset, rule, path or host for this run; may be repeated", NULL,
         NULL, &allow},
        ENGINE_OPTION(options.engine),
        {"record", "violations|activity|everything", "What to record (default: activity)",
         &options.record},
        {"record-attempts", NULL, "Also record tries at guarded names that a sandbox refuses first",
         NULL, &options.record_attempts},
        {"log", "FILE", "Append the run's events here, one a line", &options.log},
        {"format", "ocsf|ecs", "Of --log (default: ocsf)", &options.format},
        STATE_OPTION(options.state),
        {"user", "NAME", "Run as this user (default: sudo's caller)", &options.user},
        {0},
    };
    int first = cli_parse(command, table, true, argc, argv);
    CLEANUP(identity_free) struct identity identity = {0};
    AUTO_BUF struct buf start = {0};
    AUTO_FREE char *agent = NULL;
    AUTO_CLOSE int log = -1;
    struct error error;

    if (first == argc)
        return cli_misuse(command, "there is no command to run");
    if (options.policy && options.profile)
        return cli_misuse(command, "give --policy or --profile, not both");
    if (options.format && !options.log)
        return cli_misuse(command, "--format goes with --log");
    if (identity_choose(options.user, &identity, &error) < 0 ||
        prepare(&options, &identity, argv + first, &start, &agent, &error) < 0 ||
        (options.log && (log = identity_open_log(&identity, options.log, &error)) < 0))
        return cli_fail(&error, EXIT_PICKET_FAILED);
    if (log >= 0 && (leads_to_file(AT_FDCWD, "/proc/self/fd/1", log) ||
                     leads_to_file(AT_FDCWD, "/proc/self/fd/2", log)))
        message_put_number(&start, TAG_LOG_SHARED, 1);
    return launch(&(struct launch_request){options.state, options.engine, &identity, &start, log,
                                           argv + first, agent});
}

COMMAND(run, "run", "[OPTION...] -- COMMAND...", "Run a command with its process tree watched",
        run_main);
