#include "forensics/report/replay.h"
#include "cli/command.h"

static int run_replay(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.session = "last", .once = true, .quiet = isatty(STDOUT_FILENO)};
    struct replay_options replay = {0};
    const char *format = "text";
    const struct cli_option options[] = {
        SOURCE_OPTIONS(place),
        {"from", "TIME", "start here: 14:00:05 as shown, +90s from the start, or a date and time",
         &replay.from},
        {"to", "TIME", "end here", &replay.to},
        {"speed", "FACTOR", "play it in time: 1 is as it happened", &replay.speed},
        {"all", NULL, "also show ordinary reads, clean exits and whole commands", NULL,
         &replay.all},
        {"format", "text|json", "json gives each OCSF event with its depth", &format},
        {"json", NULL, "the same as --format json", NULL, &replay.json},
        {0},
    };
    CLEANUP(source_close_p) struct source *source = NULL;
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (first < argc)
        return cli_misuse(command, "put --session, --log or --bundle before '%s'", argv[first]);
    replay.json |= strcmp(format, "json") == 0;
    if (replay_check(&replay, &error) < 0)
        return cli_misuse(command, "%s", error.message);
    if (source_open(&place, &source, &error) < 0 ||
        replay_play(source, &replay, stdout, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return source_notes(source)->damaged > 0;
}

COMMAND(replay, "replay", "[OPTION...]", "Show a session's timeline as a process tree", run_replay);
