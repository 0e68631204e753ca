#include "forensics/advise/why.h"
#include "cli/command.h"
#include "cli/query.h"

static int write_policy(struct why *why)
{
    for (size_t i = 0; i < why->cautions.count; i++)
        say("%s", why->cautions.items[i]);
    if (!why->remedy.policy.size) {
        say("there is no change to suggest. %s",
            why->has_remedy ? buf_string(&why->remedy.summary) : "No rule denies this event.");
        return EXIT_PICKET_FAILED;
    }
    say("%s", buf_string(&why->remedy.summary));
    fputs(buf_string(&why->remedy.policy), stdout);
    return 0;
}

static int run_why(const struct command *command, int argc, char **argv)
{
    struct source_options place = {0};
    struct why_policies policies = {.fetch = query_policy};
    const char *format = "text";
    bool json = false;
    const struct cli_option options[] = {
        SOURCE_OPTIONS(place),
        {"policy", "FILE", "a copy of the session's policy, if it is not where it was",
         &policies.file, NULL},
        {"format", "text|json|policy", "policy prints only the suggestion, ready to use", &format,
         NULL},
        {"json", NULL, "the same as --format json", NULL, &json},
        {0},
    };
    CLEANUP(why_free) struct why why = {0};
    AUTO_BUF struct buf out = {0};
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (argc - first > 1)
        return cli_misuse(command, "give one event, or none for the last denial");
    policies.state = place.state ?: state_default();
    if (why_find(&place, argv[first], &why, &error) < 0 || why_judge(&why, &policies, &error) < 0) {
        say("%s", error.message);
        return EXIT_PICKET_FAILED;
    }
    why.state = place.state;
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

COMMAND(why, .name = "why", .usage = "[EVENT] [OPTION...]",
        .summary = "Explain the last denial, or any event, and how to allow it", .run = run_why);
