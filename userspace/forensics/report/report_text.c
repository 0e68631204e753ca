/* The report for a terminal. */
#include <inttypes.h>

#include "base/list.h"
#include "base/mem.h"
#include "event/describe.h"
#include "event/names.h"
#include "forensics/report/fold.h"
#include "forensics/report/phrase.h"
#include "forensics/report/report.h"
#include "forensics/report/task_text.h"

enum {
    LINES_SHOWN = 20,
    BRIEF_ITEMS_SHOWN = 8,
    COMMAND_BYTES_SHOWN = 160,
    BUILD_ID_WIDTH = 40,
};

struct page {
    struct buf *out;
    const struct report *report;
    size_t lines, command_bytes;
    bool several_days;
};

typedef void row_writer(const struct page *page, const struct row *row);

static void put_title(const struct page *page)
{
    const struct coverage *coverage = &page->report->coverage;
    AUTO_BUF struct buf ending = {0};
    struct buf *out = page->out;
    char id[SESSION_ID_SIZE];

    buf_printf(out, "Session %s", session_id_format(coverage->session, id));
    if (coverage->start) {
        buf_puts(out, ": ");
        phrase_launch(out, coverage->start);
        phrase_clip(out, 0, page->command_bytes);
    }
    buf_puts(out, "\n  Run");
    phrase_fact(out, " by ", coverage_fact(coverage, "user"));
    phrase_fact(out, " on ", coverage->identity ? coverage->identity->hostname : text_of(NULL));
    phrase_fact(out, " in ", coverage_fact(coverage, "cwd"));
    if (coverage->identity && coverage->identity->ancestors[0])
        buf_printf(out, ", inside %s", session_id_format(coverage->identity->ancestors[0], id));
    if (coverage->identity && !workload_is_empty(&coverage->identity->workload)) {
        buf_puts(out, "\n  As ");
        workload_describe(out, &coverage->identity->workload);
    }
    buf_puts(out, "\n  From ");
    phrase_moment(out, coverage->first_time);
    buf_puts(out, " for ");
    phrase_span(out, coverage->last_time - coverage->first_time);
    coverage_ending(&ending, coverage);
    phrase_fact(out, "; ", (struct text){ending.data, ending.size});
    buf_putc(out, '\n');
}

static void put_sentences(struct buf *out, const char *lead, const struct strings *sentences)
{
    for (size_t i = 0; i < sentences->count; i++)
        phrase_paragraph(out, lead, sentences->items[i]);
}

/* An engine's standing gaps read "ID: text". Those in its defences need only their ids here. */
static void put_gaps(const struct page *page)
{
    const struct strings *gaps = &page->report->coverage.gaps;
    AUTO_BUF struct buf ids = {0};

    phrase_paragraph(page->out, "  Not seen: ", "file contents, data sent, use of the environment");
    for (size_t i = 0; i < gaps->count; i++) {
        const char *gap = gaps->items[i];
        size_t id = strcspn(gap, ": ");

        if (starts_with(gap, "record: "))
            phrase_paragraph(page->out, "  Not seen: ", gap + strlen("record: "));
        else if (gap[id] != ':' || starts_with(gap, "scan:") || page->lines == SIZE_MAX)
            phrase_paragraph(page->out, "  Gap: ", gap);
        else
            buf_printf(&ids, "%s%.*s", ids.size ? ", " : "", (int)id, gap);
    }
    if (ids.size) {
        buf_puts(&ids, " (--all explains them)");
        phrase_paragraph(page->out, "  The engine's gaps: ", buf_string(&ids));
    }
}

static void put_completeness(const struct page *page)
{
    const struct coverage *coverage = &page->report->coverage;
    struct buf *out = page->out;

    buf_printf(out, "\nRECORD: %s\n", coverage->faults.count ? "PARTIAL" : "complete");
    put_sentences(out, "  ! ", &coverage->faults);
    buf_puts(out, "  ");
    phrase_count(out, coverage->events, "event");
    buf_puts(out, coverage->start ? ", recorded from launch" : "");
    buf_puts(out, coverage->faults.count ? "" : " to end, none lost");
    if (coverage->tracks.count > 1) {
        buf_puts(out, ", with ");
        phrase_count(out, coverage->tracks.count - 1, "nested session");
    }
    buf_puts(out, ".\n");
    if (coverage->start) {
        phrase_fact(out, "  Engine ", coverage_fact(coverage, "engine"));
        phrase_fact(out, ", policy ", coverage->start->policy_name);
        phrase_fact(out, ", mode ", coverage_fact(coverage, "mode"));
        buf_puts(out, ".\n");
    }
    put_sentences(out, "  ", &coverage->notes);
    put_gaps(page);
}

static void put_more(const struct page *page, size_t hidden, uint64_t unlisted)
{
    if (hidden) {
        buf_puts(page->out, "  ... and ");
        phrase_number(page->out, hidden);
        buf_puts(page->out, " more (--all lists them)\n");
    }
    if (unlisted) {
        buf_puts(page->out, "  ! no room for ");
        phrase_count(page->out, unlisted, "more event");
        buf_putc(page->out, '\n');
    }
}

/* A heading in capitals opens one of the report's main parts, which is there even when empty. */
static void put_heading(const struct page *page, const char *heading, size_t count)
{
    buf_printf(page->out, "\n%s: ", heading);
    if (count)
        phrase_number(page->out, count);
    buf_puts(page->out, count ? "\n" : "none recorded\n");
}

/* The other rows of these sections are given in brief. */
static bool is_listed(enum section section, const struct row *row)
{
    return row->marks & MARK_WORK || (section != SECTION_SECRETS && section != SECTION_WATCHED);
}

static void put_rows(const struct page *page, enum section section, const char *heading,
                     bool always, row_writer *put_row)
{
    const struct tally *tally = &page->report->sections[section];
    size_t count = 0, shown = 0;

    for (size_t i = 0; i < tally->count; i++)
        count += is_listed(section, tally->rows[i]);
    if (heading && (count || always || tally->unlisted))
        put_heading(page, heading, count);
    for (size_t i = 0; i < tally->count && shown < page->lines; i++) {
        if (!is_listed(section, tally->rows[i]))
            continue;
        put_row(page, tally->rows[i]);
        buf_putc(page->out, '\n');
        shown++;
    }
    put_more(page, count - shown, tally->unlisted);
}

/* Rows that have none of the marks in `skip`, as one paragraph. */
static void put_brief(const struct page *page, enum section section, const char *lead,
                      uint32_t skip, row_writer *put_item)
{
    const struct tally *tally = &page->report->sections[section];
    size_t most = page->lines == SIZE_MAX ? SIZE_MAX : BRIEF_ITEMS_SHOWN, count = 0;
    AUTO_BUF struct buf items = {0};
    struct page inner = *page;

    inner.out = &items;
    for (size_t i = 0; i < tally->count; i++) {
        if (tally->rows[i]->marks & skip || count++ >= most)
            continue;
        buf_puts(&items, items.size ? "; " : "");
        put_item(&inner, tally->rows[i]);
    }
    if (count > most)
        buf_printf(&items, "; and %zu more", count - most);
    if (count)
        phrase_paragraph(page->out, lead, buf_string(&items));
}

static void put_key(const struct page *page, const struct row *row)
{
    phrase_text(page->out, row_key(row));
}

static void put_clock(const struct page *page, const struct row *row)
{
    buf_puts(page->out, "  ");
    phrase_clock(page->out, row->first_time, page->several_days);
    buf_puts(page->out, "  ");
}

static void put_action(const struct page *page, const struct event *event)
{
    size_t start = page->out->size;

    describe_action(page->out, event);
    if (event_subject(event) == EVENT_EXEC)
        phrase_clip(page->out, start, page->command_bytes);
}

static void put_times(struct buf *out, const struct row *row)
{
    if (row->count < 2)
        return;
    buf_puts(out, ", ");
    phrase_count(out, row->count, "time");
}

static void put_remarks(struct buf *out, const struct row *row)
{
    const struct event *event = row->event;

    if (row->marks & MARK_OTHERS)
        buf_puts(out, ", and other targets");
    if (event->type == EVENT_DNS)
        phrase_fact(out, ", a tunnel to ", event->second);
    if (event->flags & PK_FLAG_KILLED)
        buf_puts(out, " (it succeeded, so the process was killed)");
    else if (event->flags & PK_FLAG_UNHELD && event->type != EVENT_FINDING)
        buf_puts(out, " (the engine could not stop it)");
    else if (event_field(event, "grant.id"))
        phrase_fact(out, ", under the grant ", event_field_text(event, "grant.id"));
    else if (event->outcome == PK_EXCEPTED)
        buf_puts(out, " (by the agent's file tool)");
}

static void put_verdict(const struct page *page, const struct row *row)
{
    const struct event *event = row->event;
    const char *severity = word_for(WORDS_SEVERITY, event->severity);
    struct buf *out = page->out;

    put_clock(page, row);
    if (event->type == EVENT_FINDING) {
        phrase_text(out, event->message);
        buf_puts(out, ": ");
    }
    put_action(page, event);
    put_remarks(out, row);
    buf_printf(out, "\n%*s", page->several_days ? 18 : 12, "");
    phrase_text(out, event->rule);
    phrase_fact(out, ", ", text_of(event->severity > 1 ? severity : NULL));
    phrase_fact(out, ", by ", event->process ? event->process->name : text_of(NULL));
    if (event->type == EVENT_FINDING)
        buf_printf(out, ", count %" PRIu64, row->count);
    else
        put_times(out, row);
    phrase_tool_call(out, ", ", event);
    buf_puts(out, ", event ");
    phrase_event_id(out, row->session, row->sequence);
}

static void put_deed(const struct page *page, const struct row *row)
{
    put_action(page, row->event);
    phrase_fact(page->out, " (", row->event->rule);
    phrase_fact(page->out, ", by ", text_of(row->program));
    put_times(page->out, row);
    buf_putc(page->out, ')');
}

static void put_blocked(const struct page *page)
{
    put_rows(page, SECTION_BLOCKED, "BLOCKED", true, put_verdict);
    put_brief(page, SECTION_PROBES, "  Probes, denied quietly: ", 0, put_deed);
    put_rows(page, SECTION_NOT_BLOCKED, "NOT BLOCKED, though a rule denies it", false, put_verdict);
    put_rows(page, SECTION_GRANTED, "ALLOWED BY A GRANT", false, put_verdict);
    put_rows(page, SECTION_ALERTS, "ALERTS", false, put_verdict);
    put_rows(page, SECTION_ATTEMPTS, "TRIED, and failed before picket was asked", false,
             put_verdict);
}

static void put_secrets(const struct page *page)
{
    const struct tally *secrets = &page->report->sections[SECTION_SECRETS];
    struct text rest = coverage_fact(&page->report->coverage, "secret_variables");
    AUTO_BUF struct buf names = {0};
    size_t count = 0;

    for (size_t i = 0; i < secrets->count; i++)
        count += is_listed(SECTION_SECRETS, secrets->rows[i]);
    for (struct text name; list_next(&rest, &name); count++)
        phrase_fact(&names, names.size ? ", " : "", name);
    put_heading(page, "SECRETS EXPOSED, to rotate", count);
    put_rows(page, SECTION_SECRETS, NULL, false, put_verdict);
    if (names.size)
        phrase_paragraph(page->out, "  In its environment: ", buf_string(&names));
    put_brief(page, SECTION_SECRETS, "  Used by their own programs: ", MARK_WORK, put_deed);
    if (page->lines == SIZE_MAX)
        put_brief(page, SECTION_LOGINS, "  The agent's own login: ", 0, put_key);
}

static void put_fold(const struct page *page, struct row *const *rows, struct fold fold)
{
    buf_puts(page->out, "  ");
    fold_describe(page->out, rows, fold, 0);
    buf_putc(page->out, '\n');
}

static void put_paths(const struct page *page, const char *verb, const char *where,
                      struct row *const *rows, size_t count)
{
    AUTO_FREE struct fold *folds = NULL;
    size_t fold_count = 0, shown = 0;

    if (!count)
        return;
    buf_printf(page->out, " %s %s:\n", verb, where);
    if (page->lines == SIZE_MAX) {
        for (size_t i = 0; i < count; i++)
            put_fold(page, rows, (struct fold){i, 1, rows[i]->key_size});
        return;
    }
    folds = fold_paths(rows, count, page->lines, &fold_count);
    for (size_t i = 0; i < MIN_OF(fold_count, page->lines); i++) {
        if (!fold_is_implied(rows, count, folds[i]))
            put_fold(page, rows, folds[i]);
        shown += folds[i].count;
    }
    put_more(page, count - shown, 0);
}

static void put_files(const struct page *page)
{
    const char *const places[] = {page->report->workspace ? "outside the workspace"
                                                          : "(the session has no workspace)",
                                  "in the workspace", "in temporary folders"};
    const struct tally *tallies = &page->report->sections[SECTION_OUTSIDE];

    put_heading(page, "FILES CHANGED OR DELETED",
                rows_in_sight(&tallies[0]) + rows_in_sight(&tallies[1]) +
                    rows_in_sight(&tallies[2]));
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const struct tally *tally = &tallies[i];
        size_t deleted = 0, count = rows_in_sight(tally);

        while (deleted < count && row_is_deleted(tally->rows[deleted]))
            deleted++;
        put_paths(page, "Deleted", places[i], tally->rows, deleted);
        if (deleted < count)
            put_paths(page, "Changed", places[i], tally->rows + deleted, count - deleted);
        if (page->lines == SIZE_MAX && count < tally->count)
            put_paths(page, "Housekeeping and temporary files", places[i], tally->rows + count,
                      tally->count - count);
        put_more(page, 0, tally->unlisted);
    }
    put_brief(page, SECTION_WATCHED, " The agent rewrote its own: ", MARK_WORK | MARK_FOLDED,
              put_key);
}

static void put_watched(const struct page *page, const struct row *row)
{
    struct row *const rows[] = {(struct row *)row};

    put_clock(page, row);
    fold_describe(page->out, rows, (struct fold){0, 1, row->key_size}, 0);
    phrase_fact(page->out, ", ", row->event->rule);
    buf_puts(page->out, ", event ");
    phrase_event_id(page->out, row->session, row->sequence);
}

static void put_place(const struct page *page, const struct row *row)
{
    const struct event *event = row->event;
    const char *protocol = word_for(WORDS_PROTOCOL, event->protocol);
    char address[ADDRESS_TEXT_SIZE];
    struct buf *out = page->out;

    phrase_text(out, event->target);
    if (event_lacks_address(event)) {
        buf_printf(out, ":%u", event->port);
    } else if (event->type != EVENT_DNS && event->type != EVENT_UNIX) {
        address_format(&event->address, address);
        buf_printf(out, strchr(address, ':') ? "%s[%s]:%u" : "%s%s:%u",
                   event->target.size ? " at " : "", address, event->port);
        phrase_fact(out, "/", text_of(protocol && strcmp(protocol, "tcp") != 0 ? protocol : NULL));
    }
}

static void put_endpoint(const struct page *page, const struct row *row)
{
    const struct event *event = row->event;
    struct buf *out = page->out;

    put_clock(page, row);
    put_place(page, row);
    phrase_fact(out, event->type == EVENT_PROXY ? " through a proxy, as claimed by " : ", by ",
                event->process ? event->process->name : text_of(NULL));
    put_times(out, row);
    if (row->marks & MARK_AFTER_SECRET)
        buf_puts(out, ", AFTER a secret was read");
}

static void put_hosts(const struct page *page)
{
    bool all = page->lines == SIZE_MAX;

    put_rows(page, SECTION_HOSTS, "HOSTS CONTACTED", true, put_endpoint);
    put_brief(page, SECTION_NAMES, "  Other names looked up: ", MARK_CONTACTED, put_place);
    put_brief(page, SECTION_SOCKETS, "  Local sockets: ", all ? 0 : MARK_FOLDED, put_place);
    put_brief(page, SECTION_LISTENING, "  Listened on: ", 0, put_place);
    for (size_t section = SECTION_NAMES; section <= SECTION_LISTENING; section++)
        put_more(page, 0, page->report->sections[section].unlisted);
}

static void put_command(const struct page *page, const struct row *row)
{
    size_t start;

    put_clock(page, row);
    start = page->out->size;
    describe_command(page->out, row->event->process);
    phrase_clip(page->out, start, page->command_bytes);
    if (row->count > 1) {
        buf_puts(page->out, "  (");
        phrase_count(page->out, row->count, "time");
        buf_putc(page->out, ')');
    }
}

static void put_program(const struct page *page, const struct row *row)
{
    const struct event_process *process = row->event->process;
    AUTO_BUF struct buf id = {0};

    phrase_text(&id, process->build_id.size ? process->build_id : text_of("(no build id)"));
    buf_printf(page->out, "  %-*s  ", BUILD_ID_WIDTH, buf_string(&id));
    phrase_text(page->out, process->path);
    if (row->event->flags & PK_FLAG_MEMORY)
        buf_puts(page->out, " (from memory)");
}

void report_write_text(struct buf *out, const struct report *report, bool all)
{
    char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
    const struct page page = {
        .out = out,
        .report = report,
        .lines = all ? SIZE_MAX : LINES_SHOWN,
        .command_bytes = all ? SIZE_MAX : COMMAND_BYTES_SHOWN,
        .several_days = strncmp(time_format(report->coverage.first_time, first),
                                time_format(report->coverage.last_time, last), 10) != 0,
    };

    put_title(&page);
    put_completeness(&page);
    put_blocked(&page);
    put_secrets(&page);
    put_rows(&page, SECTION_WATCHED, "WATCHED FILES CHANGED", false, put_watched);
    task_write_text(out, report, all, page.several_days);
    put_files(&page);
    put_hosts(&page);
    if (all) {
        put_rows(&page, SECTION_COMMANDS, "Every command", false, put_command);
        put_more(&page, 0, report->only_counted);
        put_rows(&page, SECTION_PROGRAMS, "Their programs, by build id", false, put_program);
    } else {
        task_write_folded(out, report);
    }
}
