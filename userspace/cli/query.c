/* The commands that print from a record: events, report, replay and why. */
#include "cli/command.h"
#include "exporters/format/encoder.h"
#include "forensics/advise/why_write.h"
#include "forensics/report/html.h"
#include "forensics/report/replay.h"
#include "forensics/report/report_json.h"
#include "forensics/report/report_text.h"
#include "forensics/source/match.h"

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

static int write_report(struct source *source, const char *format, bool all, struct error *error)
{
    CLEANUP(report_free_p) struct report *report = report_new(source_session(source));
    CLEANUP(html_free_p) struct html *page = strcmp(format, "html") == 0 ? html_new(stdout) : NULL;
    AUTO_BUF struct buf out = {0};
    const struct event *event;
    int r = 0;

    while (!ferror(stdout) && (r = source_next(source, &event, error)) > 0) {
        report_add(report, event);
        if (page)
            html_add(page, event);
    }
    if (r < 0)
        return r;
    report_finish(report, source_notes(source));
    if (page) {
        html_finish(page, report, source_notes(source)->name);
        return 0;
    }
    if (strcmp(format, "json") == 0) {
        report_write_json(&out, report, source_notes(source)->name);
        buf_putc(&out, '\n');
    } else {
        report_write_text(&out, report, all);
    }
    fwrite(out.data, 1, out.size, stdout);
    return 0;
}

static int run_report(const struct command *command, int argc, char **argv)
{
    struct source_options place = {.session = "last", .once = true};
    const char *format = "text";
    bool json = false, all = false;
    const struct cli_option options[] = {
        SOURCE_OPTIONS(place),
        {"format", "text|json|html", "html is one file, with a timeline", &format},
        {"json", NULL, "the same as --format json", NULL, &json},
        {"all", NULL, "in text, fold nothing away and cut no command", NULL, &all},
        {0},
    };
    CLEANUP(source_close_p) struct source *source = NULL;
    struct error error;
    int first = cli_parse(command, options, false, argc, argv);

    if (first < argc)
        return cli_misuse(command, "put --session, --log or --bundle before '%s'", argv[first]);
    if (json)
        format = "json";
    if (strcmp(format, "html") == 0 && isatty(STDOUT_FILENO))
        return cli_misuse(command, "send the page to a file, as with '> report.html'");
    if (source_open(&place, &source, &error) < 0 || write_report(source, format, all, &error) < 0)
        return cli_fail(&error, EXIT_PICKET_FAILED);
    return source_notes(source)->damaged > 0;
}

COMMAND(report, "report", "[OPTION...]", "Say what a session did: the last one, unless told",
        run_report);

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
    return why->damaged;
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
