/* picket hooks install: puts the hooks in an agent's system settings. */
#include "base/cleanup.h"
#include "cli/command.h"
#include "launcher/agent_hooks.h"

static int run(const struct command *command, int argc, char **argv)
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
        if (agent_hooks_install(argv[i], program, &path, &error) < 0) {
            say("%s", error.message);
            return EXIT_PICKET_FAILED;
        }
        printf("%s has the hooks\n", path);
    }
    return 0;
}

COMMAND(hook_install, .name = "hooks install", .usage = "AGENT...",
        .summary = "Add picket's hooks to an agent's system settings", .run = run);
