#include "cli/command.h"
#include "exporters/format/encoder.h"
#include "forensics/source/match.h"
#include "forensics/source/source.h"

static int print_events(struct source *source, struct match *match, const struct encoder *encoder,
                        struct error *error)
{
    AUTO_BUF struct buf line = {0};
    const struct event *event;
    int r = 0;

    while (!ferror(stdout) && (r = source_next(source, &event, error)) > 0) {
        if (!match_event(match, event))
            continue;
        line.size = 0;
        encoder->encode(&line, event);
        buf_putc(&line, '\n');
        fwrite(line.data, 1, line.size, stdout);
    }
    return r;
}

static int run_events(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.once = true, .any_order = true, .quiet = isatty(STDOUT_FILENO)};
    struct match_options filters = {0};
    const char *types = NULL, *format = NULL;
    bool json = false;
    const struct cli_option options[] = {
        SOURCE_OPTIONS(place),
        SOURCE_TIME_OPTIONS(place),
        {"type", "LIST", "exec, file, connect, dns, finding..., or OCSF classes", &types},
        {"outcome", "LIST", "denied, would-deny, alerted, excepted, recorded", &filters.outcome},
        {"severity", "LEAST", "info, low, medium, high or critical", &filters.severity},
        {"rule", "ID", "a rule, a family such as cred, or a pattern", &filters.rule},
        {"path", "PATTERN", "a file, or a folder and all below it", &filters.path},
        {"host", "HOST", "a name and its subdomains, an address, or a network", &filters.host},
        {"process", "WHO", "a program's name or path, a pid, or a process.uid", &filters.process},
        {"follow", NULL, "wait for more at the end", NULL, &place.follow},
        {"format", "FORMAT", "ocsf (the default), ecs or text", &format},
        {"json", NULL, "the same as --format ocsf", NULL, &json},
        {0},
    };
    CLEANUP(source_close_p) struct source *source = NULL;
    CLEANUP(match_free) struct match match = {0};
    const struct encoder *encoder;
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (first < argc)
        return cli_misuse(command, "to read '%s', put --log or --bundle before it", argv[first]);
    if (json || (format && strcmp(format, "json") == 0))
        format = NULL;
    if (encoder_find(format, &encoder, &error) < 0 ||
        match_parse_types(types, &place.types, &error) < 0 ||
        match_compile(&filters, &match, &error) < 0)
        return cli_misuse(command, "%s", error.message);
    setvbuf(stdout, NULL, place.follow || place.quiet ? _IOLBF : _IOFBF, BUFSIZ);
    if (source_open(&place, &source, &error) < 0 ||
        print_events(source, &match, encoder, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return source_notes(source)->damaged > 0;
}

COMMAND(events, "events", "[OPTION...]", "Print recorded events, as OCSF, ECS or text", run_events);
