/*
 * picket hook: tells the collector of an agent's tool call, refuses a built-in tool what a tool
 * process would be denied, and tells the model and the user what was denied.
 */
#include "ingest/hook.h"
#include "base/io.h"
#include "cli/client.h"
#include "cli/hook_access.h"
#include "launcher/agent_hooks.h"

/* Every agent refuses the call if its before-hook exits with this status. */
#define EXIT_REFUSED 2

/* An agent may take a closed pipe for a failure, so input past the limit is read and dropped. */
static int read_payload(struct buf *payload, struct error *error)
{
    char rest[65536];
    int r = read_fd(STDIN_FILENO, HOOK_PAYLOAD_MAX, payload);

    if (r != -EFBIG)
        return r < 0 ? error_errno(error, r, "cannot read standard input") : 0;
    while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
        ;
    return error_set(error, r, "the input is larger than %d MiB", HOOK_PAYLOAD_MAX >> 20);
}

/* Announces the call and appends the reply. Returns false if no collector answers. */
static bool claim(const char *state, const struct hook *hook, struct buf *told)
{
    AUTO_BUF struct buf request = {0};
    AUTO_LINK struct link link = LINK_NONE;
    struct message reply;
    int r;

    message_begin(&request, MESSAGE_HOOK);
    message_put(&request, TAG_TEXT, hook->request.data, hook->request.size);
    r = hook_ask(&link, state, &request, -1, &reply);
    if (r == 0)
        buf_puts(told, message_string(&reply, TAG_TEXT) ?: "");
    return r == 0 || r == -EREMOTE;
}

static void before_call(const char *state, struct hook *hook, struct buf *told)
{
    bool answers = claim(state, hook, told);
    AUTO_FREE char *denied = hook_find_denied(hook, answers ? state : NULL);

    if (!denied)
        return;
    hook->request.data[0] = HOOK_REFUSED;
    if (answers)
        claim(state, hook, told);
    if (told->size)
        return;
    buf_puts(told, HOOK_HEADING "- ");
    text_escape(told, denied, strlen(denied));
    buf_puts(told, "; `picket allow` with this path may lift that\n" HOOK_ADVICE);
}

static void before_reload(const struct hook *hook, struct buf *told)
{
    const char *key = hook->files.size ? agent_hooks_disabled_by(hook->files.data + 1) : NULL;

    if (key)
        buf_printf(told, "picket kept changed settings from loading: %s would disable its hooks",
                   key);
}

/* If picket supplied this agent's hooks, one that the user added by hand is redundant. */
static bool is_supplied(const struct hook *hook)
{
    const char *profile = getenv(AGENT_HOOKS_VARIABLE);

    return profile && *profile && starts_with(hook->agent, profile);
}

static int run(const struct command *command, int argc, char **argv)
{
    const char *state = state_default(), *agent = NULL;
    bool strict = false;
    const struct cli_option options[] = {
        {"agent", "claude-code|codex|gemini|opencode|copilot",
         "Whose hook this is (default: by the input's form)", &agent},
        {"strict", NULL, "Refuse the call if the input cannot be read", NULL, &strict},
        STATE_OPTION(state),
        {0},
    };
    AUTO_BUF struct buf payload = {0}, told = {0}, output = {0};
    CLEANUP(hook_free) struct hook hook = {0};
    struct error error;

    cli_parse_options(command, options, argc, argv);
    if (isatty(STDIN_FILENO))
        return cli_misuse(command, "an agent runs this, with a hook's JSON on standard input");
    if (read_payload(&payload, &error) < 0 ||
        hook_parse((struct text){payload.data, payload.size}, agent, &hook, &error) < 0) {
        say("hook: %s", error.message);
        return strict ? EXIT_REFUSED : 0;
    }
    if (!hook.event || (!agent && is_supplied(&hook)))
        return 0;
    if (hook.phase == HOOK_BEFORE)
        before_call(state, &hook, &told);
    else if (hook.phase == HOOK_SETTINGS)
        before_reload(&hook, &told);
    else
        claim(state, &hook, &told);
    hook_reply(&hook, (struct text){told.data, told.size}, &output);
    write_all(STDOUT_FILENO, output.data, output.size);
    return 0;
}

COMMAND(hook, "hook", "[OPTIONS] < JSON", "Tag and judge tool calls, as an agent's hook", run);

static int install_main(const struct command *command, int argc, char **argv)
{
    const struct cli_option options[] = {{0}};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    int first = cli_parse(command, options, false, argc, argv);
    struct error error;
    const char *path;

    if (first == argc)
        return cli_misuse(command,
                          "name an agent: claude-code, codex, gemini, opencode or copilot");
    if (geteuid() != 0 || !program) {
        say("only root can change an agent's system settings: use sudo");
        return EXIT_PICKET_FAILED;
    }
    for (int i = first; i < argc; i++) {
        if (agent_hooks_install(argv[i], program, &path, &error) < 0)
            return cli_fail(&error, EXIT_PICKET_FAILED);
        printf("%s has the hooks\n", path);
    }
    return 0;
}

COMMAND(hook_install, "hooks install", "AGENT...",
        "Add picket's hooks to an agent's system settings", install_main);
