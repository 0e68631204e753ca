#include "forensics/advise/why.h"
#include "cli/command.h"
#include "forensics/advise/why_write.h"

static int write_policy(struct why *why)
{
    for (size_t i = 0; i < why->notes.count; i++)
        say("%s", why->notes.items[i]);
    if (!why->suggestion.policy.size) {
        say("there is no change to suggest. %s", why->has_suggestion
                                                     ? buf_string(&why->suggestion.summary)
                                                     : "No rule denies this event.");
        return EXIT_PICKET_FAILED;
    }
    say("%s", buf_string(&why->suggestion.summary));
    fputs(buf_string(&why->suggestion.policy), stdout);
    return 0;
}

static int run_why(const struct command *command, int argc, char **argv)
{
    struct source_options place = {0};
    const char *format = "text", *file = NULL;
    bool json = false;
    const struct cli_option options[] = {
        SOURCE_OPTIONS(place),
        {"policy", "FILE", "a copy of the session's policy, if it is not where it was", &file},
        {"format", "text|json|policy", "policy prints only the suggestion, ready to use", &format},
        {"json", NULL, "the same as --format json", NULL, &json},
        {0},
    };
    CLEANUP(why_free) struct why why = {0};
    AUTO_BUF struct buf out = {0};
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (argc - first > 1)
        return cli_misuse(command, "give one event, or none for the last denial");
    why.state = place.state;
    if (why_find(&place, argv[first], &why, &error) < 0 || why_evaluate(&why, file, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    if (json || strcmp(format, "json") == 0) {
        why_write_json(&out, &why);
        buf_putc(&out, '\n');
    } else if (strcmp(format, "policy") == 0) {
        return write_policy(&why);
    } else {
        why_write_text(&out, &why);
    }
    fwrite(out.data, 1, out.size, stdout);
    return why.damaged;
}

COMMAND(why, "why", "[EVENT] [OPTION...]",
        "Explain the last denial, or any event, and how to allow it", run_why);
