/* picket policy learn: writes a policy that allows what recorded sessions did. */
#include "base/io.h"
#include "base/mem.h"
#include "base/strings.h"
#include "cli/command.h"
#include "forensics/advise/learn_write.h"
#include "forensics/source/source.h"

static int read_session(struct learn *learn, const struct source_options *options,
                        struct error *error)
{
    CLEANUP(source_close_p) struct source *source = NULL;
    const struct event *event;
    int r = source_open(options, &source, error);

    while (r >= 0 && (r = source_next(source, &event, error)) > 0)
        r = learn_add(learn, event, error);
    return r;
}

static int write_policy(struct source_options source, const char *allow, const char *extends,
                        struct error *error)
{
    AUTO_FREE char *sessions = source.session ? xstrdup(source.session) : NULL;
    CLEANUP(strings_free) struct strings warnings = {0};
    CLEANUP(learn_free_p) struct learn *learn = NULL;
    AUTO_BUF struct buf text = {0};
    char *rest = sessions;
    int r = learn_new(allow, &learn, error);

    /* The record is read once for each session of the list. */
    for (bool more = true; r == 0 && more; more = rest) {
        source.session = strsep(&rest, ",");
        r = read_session(learn, &source, error);
    }
    if (r < 0 || (r = learn_write(learn, extends, &text, &warnings, error)) < 0)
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
         "these sessions and those below them; 'last' is the latest (default all)",
         &source.session},
        {"allow", "RULE,...", "also learn what these rules denied", &allow},
        {"extends", "NAME", "a profile or file to build on (default the sessions' profile)",
         &extends},
        {0},
    };
    struct error error;

    if (cli_parse(command, options, false, argc, argv) != argc)
        return cli_misuse(command, "it takes no operands; choose sessions with --session");
    if (write_policy(source, allow, extends, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return 0;
}

COMMAND(policy_learn, "policy learn", "[OPTIONS] > POLICY",
        "Write a least-privilege policy from recorded sessions", run);
