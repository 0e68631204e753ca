#include "forensics/report/report.h"
#include "cli/command.h"
#include "forensics/report/html.h"
#include "forensics/report/report_json.h"
#include "forensics/report/report_text.h"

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
