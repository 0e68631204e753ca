#include "forensics/report/report_text.h"

#include <inttypes.h>

#include "base/list.h"
#include "event/describe.h"
#include "forensics/report/display.h"
#include "forensics/report/fold.h"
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

    buf_printf(out, "Session %s", FORMAT_SESSION(coverage->session));
    if (coverage->start) {
        buf_puts(out, ": ");
        describe_command(out, &(struct event_process){
                                  .args = coverage_start_text(coverage, FIELD_COMMAND),
                                  .flags = event_field_number(coverage->start, FIELD_COMMAND_CUT)
                                               ? PROCESS_ARGS_CUT
                                               : 0});
        display_truncate(out, 0, page->command_bytes);
    }
    buf_puts(out, "\n  Run");
    display_optional(out, " by ", coverage_start_text(coverage, FIELD_USER));
    display_optional(out, " on ",
                     coverage->identity ? coverage->identity->hostname : text_of(NULL));
    display_optional(out, " in ", coverage_start_text(coverage, FIELD_CWD));
    if (coverage->identity && coverage->identity->ancestors[0])
        buf_printf(out, ", inside %s", FORMAT_SESSION(coverage->identity->ancestors[0]));
    if (coverage->identity && !workload_is_empty(&coverage->identity->workload)) {
        buf_puts(out, "\n  As ");
        workload_describe(out, &coverage->identity->workload);
    }
    buf_printf(out, "\n  From %s for %s", FORMAT_DATE(coverage->first_time),
               FORMAT_DURATION(coverage->last_time - coverage->first_time));
    coverage_ending(&ending, coverage);
    display_optional(out, "; ", buf_contents(&ending));
    buf_putc(out, '\n');
}

/* An engine's gaps read "ID: text". Without --all, gaps in enforcement are shown by id only. */
static void put_gaps(const struct page *page)
{
    const struct strings *gaps = &page->report->coverage.gaps;
    AUTO_BUF struct buf ids = {0};

    display_paragraph(page->out,
                      "  Not seen: ", "file contents, data sent, use of the environment");
    for (size_t i = 0; i < gaps->count; i++) {
        const char *gap = gaps->items[i];
        size_t id = strcspn(gap, ": ");

        if (starts_with(gap, "record: "))
            display_paragraph(page->out, "  Not seen: ", gap + strlen("record: "));
        else if (gap[id] != ':' || starts_with(gap, "scan:") || page->lines == SIZE_MAX)
            display_paragraph(page->out, "  Gap: ", gap);
        else
            buf_printf(&ids, "%s%.*s", ids.size ? ", " : "", (int)id, gap);
    }
    if (ids.size) {
        buf_puts(&ids, " (--all explains them)");
        display_paragraph(page->out, "  The engine's gaps: ", buf_string(&ids));
    }
}

static void put_completeness(const struct page *page)
{
    const struct coverage *coverage = &page->report->coverage;
    struct buf *out = page->out;

    buf_printf(out, "\nRECORD: %s\n", coverage->faults.count ? "PARTIAL" : "complete");
    display_paragraphs(out, "  ! ", &coverage->faults);
    buf_printf(out, "  %s", FORMAT_COUNT(coverage->events, "event"));
    buf_puts(out, coverage->start ? ", recorded from launch" : "");
    buf_puts(out, coverage->faults.count ? "" : " to end, none lost");
    if (coverage->tracks.count > 1)
        buf_printf(out, ", with %s", FORMAT_COUNT(coverage->tracks.count - 1, "nested session"));
    buf_puts(out, ".\n");
    if (coverage->start) {
        display_optional(out, "  Engine ", coverage_start_text(coverage, FIELD_ENGINE));
        display_optional(out, ", policy ", coverage->start->policy_name);
        display_optional(out, ", mode ", coverage_start_text(coverage, FIELD_MODE));
        buf_puts(out, ".\n");
    }
    display_paragraphs(out, "  ", &coverage->notes);
    put_gaps(page);
}

static void put_more(const struct page *page, size_t hidden, uint64_t unlisted)
{
    if (hidden)
        buf_printf(page->out, "  ... and %s more (--all lists them)\n", FORMAT_NUMBER(hidden));
    if (unlisted)
        buf_printf(page->out, "  ! no room for %s\n", FORMAT_COUNT(unlisted, "more event"));
}

/* Among secrets and watched files only work gets a full row. put_brief() shows the rest. */
static bool is_listed(enum section section, const struct row *row)
{
    return row->marks & MARK_WORK || (section != SECTION_SECRETS && section != SECTION_WATCHED);
}

static void put_rows(const struct page *page, enum section section, const char *heading,
                     bool always, row_writer *put_row)
{
    const struct rowset *rowset = &page->report->sections[section];
    size_t count = 0, shown = 0;

    for (size_t i = 0; i < rowset->count; i++)
        count += is_listed(section, rowset->rows[i]);
    if (heading && (count || always || rowset->unlisted))
        display_heading(page->out, heading, count);
    for (size_t i = 0; i < rowset->count && shown < page->lines; i++) {
        if (!is_listed(section, rowset->rows[i]))
            continue;
        put_row(page, rowset->rows[i]);
        buf_putc(page->out, '\n');
        shown++;
    }
    put_more(page, count - shown, rowset->unlisted);
}

/* Rows that have none of the marks in `skip`, as one paragraph. */
static void put_brief(const struct page *page, enum section section, const char *lead,
                      uint32_t skip, row_writer *put_item)
{
    const struct rowset *rowset = &page->report->sections[section];
    size_t most = page->lines == SIZE_MAX ? SIZE_MAX : BRIEF_ITEMS_SHOWN, count = 0;
    AUTO_BUF struct buf items = {0};
    struct page inner = *page;

    inner.out = &items;
    for (size_t i = 0; i < rowset->count; i++) {
        if (rowset->rows[i]->marks & skip || count++ >= most)
            continue;
        buf_puts(&items, items.size ? "; " : "");
        put_item(&inner, rowset->rows[i]);
    }
    if (count > most)
        buf_printf(&items, "; and %zu more", count - most);
    if (count)
        display_paragraph(page->out, lead, buf_string(&items));
}

static void put_key(const struct page *page, const struct row *row)
{
    display_text(page->out, row_key(row));
}

static void put_clock(const struct page *page, const struct row *row)
{
    buf_printf(page->out, "  %s  ", FORMAT_CLOCK(row->first_time, page->several_days));
}

static void put_action(const struct page *page, const struct event *event)
{
    size_t start = page->out->size;

    describe_action(page->out, event);
    if (event_subject(event) == EVENT_EXEC)
        display_truncate(page->out, start, page->command_bytes);
}

static void put_times(struct buf *out, const struct row *row)
{
    if (row->count > 1)
        buf_printf(out, ", %s", FORMAT_COUNT(row->count, "time"));
}

static void put_remarks(struct buf *out, const struct row *row)
{
    const struct event *event = row->event;

    if (row->marks & MARK_OTHERS)
        buf_puts(out, ", and other targets");
    if (event->type == EVENT_DNS)
        display_optional(out, ", a tunnel to ", event->second);
    if (event->flags & PK_FLAG_KILLED)
        buf_puts(out, " (it succeeded, so the process was killed)");
    else if (event->flags & PK_FLAG_UNHELD && event->type != EVENT_FINDING)
        buf_puts(out, " (the engine could not stop it)");
    else if (event_field(event, FIELD_GRANT_ID))
        display_optional(out, ", under the grant ", event_field_text(event, FIELD_GRANT_ID));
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
        display_text(out, event->message);
        buf_puts(out, ": ");
    }
    put_action(page, event);
    put_remarks(out, row);
    buf_printf(out, "\n%*s", page->several_days ? 18 : 12, "");
    display_text(out, event->rule);
    display_optional(out, ", ", text_of(event->severity > 1 ? severity : NULL));
    display_optional(out, ", by ", process_name(event));
    if (event->type == EVENT_FINDING)
        buf_printf(out, ", count %" PRIu64, row->count);
    else
        put_times(out, row);
    display_tool_call(out, ", ", event);
    buf_printf(out, ", event %s", FORMAT_EVENT_ID(row->session, row->sequence));
}

static void put_action_brief(const struct page *page, const struct row *row)
{
    put_action(page, row->event);
    display_optional(page->out, " (", row->event->rule);
    display_optional(page->out, ", by ", text_of(row->program));
    put_times(page->out, row);
    buf_putc(page->out, ')');
}

static void put_blocked(const struct page *page)
{
    put_rows(page, SECTION_BLOCKED, "BLOCKED", true, put_verdict);
    put_brief(page, SECTION_PROBES, "  Probes, denied quietly: ", 0, put_action_brief);
    put_rows(page, SECTION_NOT_BLOCKED, "NOT BLOCKED, though a rule denies it", false, put_verdict);
    put_rows(page, SECTION_GRANTED, "ALLOWED BY A GRANT", false, put_verdict);
    put_rows(page, SECTION_ALERTS, "ALERTS", false, put_verdict);
    put_rows(page, SECTION_ATTEMPTS, "TRIED, and failed before picket was asked", false,
             put_verdict);
}

static void put_secrets(const struct page *page)
{
    const struct rowset *secrets = &page->report->sections[SECTION_SECRETS];
    struct text rest = coverage_start_text(&page->report->coverage, FIELD_SECRET_VARIABLES);
    AUTO_BUF struct buf names = {0};
    size_t count = 0;

    for (size_t i = 0; i < secrets->count; i++)
        count += is_listed(SECTION_SECRETS, secrets->rows[i]);
    for (struct text name; list_next(&rest, &name); count++)
        display_optional(&names, names.size ? ", " : "", name);
    display_heading(page->out, "SECRETS EXPOSED, to rotate", count);
    put_rows(page, SECTION_SECRETS, NULL, false, put_verdict);
    if (names.size)
        display_paragraph(page->out, "  In its environment: ", buf_string(&names));
    put_brief(page, SECTION_SECRETS, "  Used by their own programs: ", MARK_WORK, put_action_brief);
    if (page->lines == SIZE_MAX)
        put_brief(page, SECTION_LOGINS, "  The agent's own login: ", 0, put_key);
}

static void put_paths(const struct page *page, const char *verb, const char *where,
                      const struct rowset *rowset, size_t first, size_t end)
{
    size_t count = end - first, fold_count, shown = 0;
    struct row *const *rows = count ? rowset->rows + first : NULL;
    AUTO_FREE struct fold *folds = fold_paths(rows, count, page->lines, &fold_count);

    if (count)
        buf_printf(page->out, " %s %s:\n", verb, where);
    for (size_t i = 0; i < MIN_OF(fold_count, page->lines); i++) {
        shown += folds[i].count;
        if (page->lines != SIZE_MAX && fold_is_implied(rows, count, folds[i]))
            continue;
        buf_puts(page->out, "  ");
        fold_describe(page->out, rows, folds[i], 0);
        buf_putc(page->out, '\n');
    }
    put_more(page, count - shown, 0);
}

static void put_files(const struct page *page)
{
    const char *const places[] = {page->report->workspace ? "outside the workspace"
                                                          : "(the session has no workspace)",
                                  "in the workspace", "in temporary folders"};
    const struct rowset *rowsets = &page->report->sections[SECTION_OUTSIDE];

    display_heading(page->out, "FILES CHANGED OR DELETED",
                    visible_rows(&rowsets[0]) + visible_rows(&rowsets[1]) +
                        visible_rows(&rowsets[2]));
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const struct rowset *rowset = &rowsets[i];
        size_t deleted = deleted_rows(rowset), count = visible_rows(rowset);

        put_paths(page, "Deleted", places[i], rowset, 0, deleted);
        put_paths(page, "Changed", places[i], rowset, deleted, count);
        if (page->lines == SIZE_MAX)
            put_paths(page, "Housekeeping and temporary files", places[i], rowset, count,
                      rowset->count);
        put_more(page, 0, rowset->unlisted);
    }
    put_brief(page, SECTION_WATCHED, " The agent rewrote its own: ", MARK_WORK | MARK_FOLDED,
              put_key);
}

static void put_watched(const struct page *page, const struct row *row)
{
    put_clock(page, row);
    fold_describe(page->out, (struct row *const *)&row, (struct fold){0, 1, row->key_size}, 0);
    display_optional(page->out, ", ", row->event->rule);
    buf_printf(page->out, ", event %s", FORMAT_EVENT_ID(row->session, row->sequence));
}

static void put_place(const struct page *page, const struct row *row)
{
    const struct event *event = row->event;
    const char *protocol = word_for(WORDS_PROTOCOL, event->protocol);
    const char *address = FORMAT_ADDRESS(&event->address);
    struct buf *out = page->out;

    display_text(out, event->target);
    if (event_lacks_address(event)) {
        buf_printf(out, ":%u", event->port);
    } else if (event->type != EVENT_DNS && event->type != EVENT_UNIX) {
        buf_printf(out, strchr(address, ':') ? "%s[%s]:%u" : "%s%s:%u",
                   event->target.size ? " at " : "", address, event->port);
        display_optional(out, "/",
                         text_of(protocol && strcmp(protocol, "tcp") != 0 ? protocol : NULL));
    }
}

static void put_endpoint(const struct page *page, const struct row *row)
{
    const struct event *event = row->event;
    struct buf *out = page->out;

    put_clock(page, row);
    put_place(page, row);
    display_optional(out, event->type == EVENT_PROXY ? " through a proxy, as claimed by " : ", by ",
                     process_name(event));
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
    display_truncate(page->out, start, page->command_bytes);
    if (row->count > 1)
        buf_printf(page->out, "  (%s)", FORMAT_COUNT(row->count, "time"));
}

static void put_program(const struct page *page, const struct row *row)
{
    const struct event_process *process = row->event->process;
    AUTO_BUF struct buf id = {0};

    display_text(&id, process->build_id.size ? process->build_id : text_of("(no build id)"));
    buf_printf(page->out, "  %-*s  ", BUILD_ID_WIDTH, buf_string(&id));
    display_text(page->out, process->path);
    if (row->event->flags & PK_FLAG_MEMORY)
        buf_puts(page->out, " (from memory)");
}

void report_write_text(struct buf *out, const struct report *report, bool all)
{
    const struct page page = {
        .out = out,
        .report = report,
        .lines = all ? SIZE_MAX : LINES_SHOWN,
        .command_bytes = all ? SIZE_MAX : COMMAND_BYTES_SHOWN,
        .several_days = strncmp(FORMAT_TIME(report->coverage.first_time),
                                FORMAT_TIME(report->coverage.last_time), 10) != 0,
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
