#include "forensics/report/task_text.h"

#include <inttypes.h>

#include "forensics/report/display.h"
#include "forensics/report/fold.h"

enum {
    CALLS_SHOWN = 40,
    JOBS_SHOWN = 20,
    ITEMS_SHOWN = 5,
    ITEM_BYTES_SHOWN = 120,
    PRIORITY_MAX = 4,
};

struct writer {
    struct buf *out;
    const struct report *report;
    bool all, days;
    const char *conversation; /* of the last call that was written */
};

/* Items share a line while they fit, and the label is on the first line alone. */
struct items {
    const struct writer *writer;
    const char *label;
    size_t shown, line; /* where the current line starts */
};

static void put_item(struct items *items, struct buf *words, bool alone)
{
    struct buf *out = items->writer->out;

    if (items->shown && !alone && out->size - items->line + words->size + 2 <= DISPLAY_WIDTH) {
        buf_puts(out, "; ");
    } else {
        buf_puts(out, items->shown ? "\n" : "");
        items->line = out->size;
        buf_printf(out, "%*s%-9s", items->writer->days ? 18 : 12, "",
                   items->shown ? "" : items->label);
    }
    buf_append(out, words->data, words->size);
    words->size = 0;
    items->shown++;
}

static void end_items(struct items *items, size_t hidden, uint64_t unlisted)
{
    AUTO_BUF struct buf words = {0};

    if (hidden) {
        buf_printf(&words, "and %zu more", hidden);
        put_item(items, &words, false);
    }
    if (unlisted) {
        buf_printf(&words, "no room for %s", FORMAT_COUNT(unlisted, "more event"));
        put_item(items, &words, false);
    }
    if (items->shown)
        buf_putc(items->writer->out, '\n');
}

static void put_times(struct buf *out, uint64_t count)
{
    if (count > 1)
        buf_printf(out, " (%" PRIu64 " times)", count);
}

static void put_list(const struct writer *writer, const char *label, const struct step *step,
                     enum step_list list, size_t first)
{
    const struct rowset *rowset = &step->lists[list];
    struct items items = {writer, label, 0, 0};
    size_t count = visible_rows(rowset), at = first;
    AUTO_BUF struct buf words = {0};

    for (; at < count && (writer->all || items.shown < ITEMS_SHOWN); at++) {
        display_text(&words, row_key(rowset->rows[at]));
        if (list == STEP_RAN && !writer->all)
            display_truncate(&words, 0, ITEM_BYTES_SHOWN);
        if (list == STEP_RAN)
            put_times(&words, rowset->rows[at]->count);
        put_item(&items, &words, list >= STEP_DENIED);
    }
    end_items(&items, count - at, rowset->unlisted);
}

/* Returns how many leading bytes to leave out: the workspace, or the home, which becomes "~". */
static size_t shorten(const struct writer *writer, struct buf *out, const char *path, size_t size)
{
    struct text home = coverage_start_text(&writer->report->coverage, FIELD_HOME);
    const char *workspace = writer->report->workspace;

    if (path_is_within(path, workspace) && size > strlen(workspace) + 1)
        return strlen(workspace) + 1;
    if (home.size < 2 || size < home.size || memcmp(path, home.data, home.size) != 0 ||
        !strchr("/", path[home.size]))
        return 0;
    buf_putc(out, '~');
    return home.size;
}

static void put_paths(const struct writer *writer, const char *label, const struct rowset *rowset,
                      size_t first, size_t end, uint64_t unlisted)
{
    size_t count = end - first, most = writer->all ? SIZE_MAX : ITEMS_SHOWN, fold_count,
           covered = 0;
    struct row *const *rows = count ? rowset->rows + first : NULL;
    AUTO_FREE struct fold *folds = fold_paths(rows, count, most, &fold_count);
    struct items items = {writer, label, 0, 0};
    AUTO_BUF struct buf words = {0};

    for (size_t i = 0; rows && i < fold_count && items.shown < most; i++) {
        covered += folds[i].count;
        if (!writer->all && fold_is_implied(rows, count, folds[i]))
            continue;
        fold_describe(&words, rows, folds[i],
                      shorten(writer, &words, rows[folds[i].first]->key, folds[i].prefix));
        put_item(&items, &words, true);
    }
    end_items(&items, count - covered, unlisted);
}

static void put_call(const struct writer *writer, const struct step *step)
{
    const char *asked = step->asked ? step->asked : "";
    struct buf *out = writer->out;
    size_t start;

    buf_printf(out, "#%" PRIu32 " ", step->number);
    display_text(out, text_of(step->tool ? step->tool : "(its announcement is not in the record)"));
    display_optional(out, ", in subagent ", text_of(step->subagent));
    buf_puts(out, *asked ? ": " : "");
    start = out->size;
    if (!strchr(asked, ' '))
        asked += shorten(writer, out, asked, strlen(asked));
    display_text(out, text_of(asked));
    display_truncate(out, start, writer->all ? SIZE_MAX : ITEM_BYTES_SHOWN);
    if (step->guessed)
        buf_puts(out, "  (some of this may be a parallel call's)");
    if (writer->all)
        display_optional(out, "  <- ", text_of(step->id));
}

/* Names a job by its first visible command. Returns how many commands that used up. */
static size_t put_job(const struct writer *writer, const struct step *step)
{
    const struct rowset *ran = &step->lists[STEP_RAN];
    bool by_command = visible_rows(ran) && !writer->all;
    size_t start = writer->out->size;

    display_text(writer->out, by_command ? row_key(ran->rows[0]) : text_of(step->asked));
    display_truncate(writer->out, start, writer->all ? SIZE_MAX : ITEM_BYTES_SHOWN);
    put_times(writer->out, by_command ? ran->rows[0]->count : step->runs);
    return by_command;
}

static void put_step(const struct writer *writer, const struct step *step)
{
    const struct event_session *identity = writer->report->coverage.identity;
    struct buf *out = writer->out;
    const struct rowset *changed = &step->lists[STEP_CHANGED];
    size_t named = 0, deleted = deleted_rows(changed);

    buf_printf(out, "  %s  ", FORMAT_CLOCK(step->first_time, writer->days));
    if (step->kind == STEP_CALL)
        put_call(writer, step);
    else if (step->kind == STEP_JOB)
        named = put_job(writer, step);
    else
        buf_puts(out, identity && identity->agent.size ? "(the agent itself)"
                                                       : "(the session's command itself)");
    buf_putc(out, '\n');
    put_list(writer, "ran", step, STEP_RAN, named);
    put_list(writer, "DENIED", step, STEP_DENIED, 0);
    put_list(writer, "NOTE", step, STEP_FLAGGED, 0);
    put_paths(writer, "deleted", changed, 0, deleted, 0);
    put_paths(writer, "changed", changed, deleted, visible_rows(changed), changed->unlisted);
    put_list(writer, "reached", step, STEP_REACHED, 0);
}

static bool belongs(const struct step *step, bool calls)
{
    return !step->folded && (step->kind == STEP_CALL) == calls;
}

static bool has_conversations(const struct steps *steps)
{
    const char *first = NULL;

    for (size_t i = 0; i < steps->count; i++) {
        const char *conversation = steps->items[i]->conversation;

        if (first && conversation && strcmp(first, conversation) != 0)
            return true;
        first = first ? first : conversation;
    }
    return false;
}

static void put_conversation(struct writer *writer, const struct step *step)
{
    if (!step->conversation ||
        (writer->conversation && strcmp(writer->conversation, step->conversation) == 0))
        return;
    writer->conversation = step->conversation;
    display_optional(writer->out, " In conversation ", text_of(step->conversation));
    buf_puts(writer->out, ":\n");
}

/* If there are too many steps, it shows those of highest priority, and among equals the latest. */
static void put_steps(struct writer *writer, const char *heading, bool calls, bool always)
{
    const struct steps *steps = &writer->report->steps;
    size_t room = writer->all ? SIZE_MAX : calls ? CALLS_SHOWN : JOBS_SHOWN;
    size_t skip[PRIORITY_MAX + 1] = {0}, count = 0, hidden = 0;
    bool conversations = calls && has_conversations(steps);

    for (size_t i = 0; i < steps->count; i++) {
        count += belongs(steps->items[i], calls);
        skip[steps->items[i]->priority] += belongs(steps->items[i], calls);
    }
    if (!count && !always)
        return;
    for (size_t priority = PRIORITY_MAX + 1; priority-- > 0;) {
        size_t shown = MIN_OF(skip[priority], room);

        room -= shown;
        hidden += skip[priority] -= shown;
    }
    display_heading(writer->out, heading, count);
    for (size_t i = 0; i < steps->count; i++) {
        const struct step *step = steps->items[i];

        if (!belongs(step, calls))
            continue;
        if (skip[step->priority]) {
            skip[step->priority]--;
            continue;
        }
        if (conversations)
            put_conversation(writer, step);
        put_step(writer, step);
    }
    if (hidden)
        buf_printf(writer->out,
                   "  ... and %s more, which did less or came earlier (--all lists them)\n",
                   FORMAT_NUMBER(hidden));
}

void task_write_text(struct buf *out, const struct report *report, bool all, bool days)
{
    struct writer writer = {out, report, all, days, NULL};
    bool calls = report->steps.calls;

    put_steps(&writer, "TOOL CALLS", true, false);
    put_steps(&writer, calls ? "OUTSIDE ANY CALL" : "COMMANDS RUN", false, !calls);
    if (steps_unlisted(&report->steps))
        buf_printf(out, "  ! no room for the steps of %s; the other lists have them\n",
                   FORMAT_COUNT(steps_unlisted(&report->steps), "more event"));
}

void task_write_folded(struct buf *out, const struct report *report)
{
    static const char *const nouns[FOLDED_COUNT] = {
        [FOLDED_HELPERS] = "helper command",   [FOLDED_WRAPPERS] = "wrapper",
        [FOLDED_HOOKS] = "hook run",           [FOLDED_STATE] = "state file",
        [FOLDED_TEMPORARY] = "temporary file", [FOLDED_PLACEHOLDERS] = "sandbox placeholder",
    };
    AUTO_BUF struct buf counts = {0};

    for (size_t i = 0; i < FOLDED_COUNT; i++) {
        if (report->folded[i])
            buf_printf(&counts, "%s%s", counts.size ? ", " : "",
                       FORMAT_COUNT(report->folded[i], nouns[i]));
    }
    if (!counts.size)
        return;
    buf_puts(&counts, ". --all lists them.");
    buf_putc(out, '\n');
    display_paragraph(out, "Folded away: ", buf_string(&counts));
}
