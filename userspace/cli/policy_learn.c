/* picket policy learn: writes a policy that allows what recorded sessions did. */
#include "base/io.h"
#include "base/mem.h"
#include "base/strings.h"
#include "cli/command.h"
#include "forensics/advise/learn.h"
#include "forensics/source/source.h"

static int read_sessions(struct learn *learn, const struct source_options *options,
                         struct error *error)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    const struct event *event;
    int r = source_open(options, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0)
        r = learn_add(learn, event, error);
    return r;
}

/* Each session of the list is a pass of its own. */
static int read_chosen(struct learn *learn, struct source_options options, struct error *error)
{
    AUTO_FREE char *sessions = options.session ? xstrdup(options.session) : NULL;
    char *rest = sessions;
    int r;

    do {
        options.session = strsep(&rest, ",");
        r = read_sessions(learn, &options, error);
    } while (r == 0 && rest);
    return r;
}

static int write_policy(const struct source_options *source, const char *allow, const char *extends,
                        struct error *error)
{
    CLEANUP(strings_free) struct strings warnings = {0};
    CLEANUP(learn_free_p) struct learn *learn = NULL;
    AUTO_BUF struct buf text = {0};
    int r;

    if ((r = learn_new(allow, &learn, error)) < 0 || (r = read_chosen(learn, *source, error)) < 0 ||
        (r = learn_write(learn, extends, &text, &warnings, error)) < 0)
        return r;
    if ((r = write_all(STDOUT_FILENO, text.data, text.size)) < 0)
        return error_errno(error, r, "cannot write the policy");
    for (size_t i = 0; i < warnings.count; i++)
        say("%s", warnings.items[i]);
    return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct source_options source = {0};
    const char *allow = NULL, *extends = NULL;
    const struct cli_option options[] = {
        SOURCE_PLACE_OPTIONS(source),
        {"session", "ID,...",
         "these sessions and those below them; 'last' is the latest (default all)", &source.session,
         NULL},
        {"allow", "RULE,...", "also learn what these rules denied", &allow, NULL},
        {"extends", "NAME", "a profile or file to build on (default the sessions' profile)",
         &extends, NULL},
        {0},
    };
    struct error error;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands; choose sessions with --session");
    if (write_policy(&source, allow, extends, &error) == 0)
        return 0;
    say("%s", error.message);
    return EXIT_PICKET_FAILED;
}

COMMAND(policy_learn, .name = "policy learn", .usage = "[OPTIONS] > POLICY",
        .summary = "Write a least-privilege policy from recorded sessions", .run = run);
