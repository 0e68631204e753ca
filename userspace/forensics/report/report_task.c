#include "forensics/report/report_task.h"

#include "base/list.h"
#include "event/describe.h"
#include "forensics/report/display.h"
#include "forensics/report/report_files.h"

#define ITEM_BYTES 400

/* Whether the session changed the file, or it came with the project. */
static bool is_untrusted_path(const struct report *report, struct text given)
{
    AUTO_FREE char *path = text_dup(given);

    return path_is_within(path, report->workspace) || report_find_file(report, path);
}

static bool is_untrusted(const struct report *report, const struct event *event)
{
    return event->type == EVENT_EXEC && event->process &&
           (event->flags & PK_FLAG_MEMORY || is_untrusted_path(report, event->process->path));
}

struct action report_attribute(struct report *report, const struct event *event)
{
    struct actor *actor = actors_add(&report->actors, event, is_untrusted(report, event));

    return (struct action){event, actor, steps_find(&report->steps, event, actor)};
}

static struct row *note(struct report *report, const struct action *action, enum step_list list,
                        struct buf *words)
{
    display_truncate(words, 0, ITEM_BYTES);
    return steps_note(&report->steps, action->step, list, buf_contents(words), action->event);
}

/* Starts at an installed script's name: "npm test", not "env node /usr/bin/npm test". */
static struct text script_arguments(const struct report *report,
                                    const struct event_process *process)
{
    struct text rest = process->args, word;

    while (process->script.size && list_next(&rest, &word)) {
        const char *start = word.data;

        if (!text_equal(word, process->script))
            continue;
        if (*start == '/' && !is_untrusted_path(report, word))
            start = (const char *)memrchr(word.data, '/', word.size) + 1;
        return (struct text){start, (size_t)(process->args.data + process->args.size - start)};
    }
    return process->args;
}

/* A program chooses its first argument, so its path is added where that could mislead. */
static void put_command(struct buf *out, const struct report *report, const struct event *event)
{
    struct event_process process = *event->process;
    AUTO_FREE char *path = text_dup(process.path), *name = text_dup(process.args);
    bool as_named = starts_with(basename(path), basename(name)) && *basename(name);

    process.args = script_arguments(report, &process);
    if (!process.script.size && program_is_system(name) && strcmp(name, path) == 0) {
        process.args.data += basename(name) - name;
        process.args.size -= (size_t)(basename(name) - name);
    }
    if (is_untrusted_path(report, process.path) || event->flags & PK_FLAG_MEMORY
            ? !as_named || !strchr(name, '/')
            : !as_named && !program_is_system(path)) {
        display_optional(out, "[", process.path);
        buf_puts(out, *path ? "] " : "");
    }
    describe_command(out, &process);
}

static struct row *list_command(struct report *report, const struct action *action, uint32_t marks)
{
    AUTO_BUF struct buf words = {0};
    struct row *row;

    put_command(&words, report, action->event);
    if ((row = note(report, action, STEP_RAN, &words)))
        row->marks |= marks;
    if (row && field_says(action->event, FIELD_TOOL_CALL_ATTRIBUTION, "time-ambiguous"))
        action->step->guessed = true;
    return row;
}

void report_note_command(struct report *report, const struct action *action)
{
    struct actor *actor = action->actor;
    struct step *step = action->step;

    if (step) {
        step->runs += actor->root;
        step->has_shell |= actor->in_shell;
        step->explained |= actor->kind == ACTOR_HOOK || actor->bubblewrap;
    }
    if (actor->kind == ACTOR_HOOK) {
        report->folded[FOLDED_HOOKS]++;
    } else if (actor->kind == ACTOR_WRAPPER || (actor->kind == ACTOR_WORK && actor->listed)) {
        report->folded[FOLDED_WRAPPERS]++;
    } else if (actor->kind == ACTOR_WORK) {
        list_command(report, action, MARK_WORK);
    } else if (actor->kind == ACTOR_HELPER && actor->in_shell && !report->steps.calls) {
        /* Without hooks, a shell that the model asked for looks like one of the agent's own. */
        report->shell_helpers++;
        list_command(report, action, MARK_HELPER);
    } else if (actor->kind == ACTOR_HELPER) {
        report->folded[FOLDED_HELPERS]++;
    }
}

void report_unfold(struct report *report, const struct action *action)
{
    struct actor *actor = action->actor;
    struct row *row;

    if (actor->listed || !action->event->process ||
        (actor->kind != ACTOR_HELPER && actor->kind != ACTOR_HOOK))
        return;
    /* The hook tries the file that a call names, on the call's behalf. */
    if (actor->kind == ACTOR_HOOK && report_is_by_file_tool(action->event))
        return;
    actor->listed = true;
    row = list_command(report, action, MARK_WORK);
    /* This run was counted when it started. */
    if (row && row->marks & MARK_HELPER && row->count > 1)
        row->count--;
}

void report_note_reach(struct report *report, const struct action *action)
{
    const struct event *event = action->event;
    AUTO_BUF struct buf words = {0};

    /* The agent's traffic between calls is in the list of hosts. */
    if (action->step && action->step->kind == STEP_AGENT && event->session->agent.size)
        return;
    if (event->type == EVENT_DNS)
        display_optional(&words, "look up ", event->target);
    else
        describe_action(&words, event);
    note(report, action, STEP_REACHED, &words);
    report_unfold(report, action);
}

void report_flag(struct report *report, const struct action *action, const char *what,
                 const char *path)
{
    AUTO_BUF struct buf words = {0};

    if (what)
        buf_printf(&words, "%s: ", what);
    if (path)
        display_text(&words, text_of(path));
    else
        describe_action(&words, action->event);
    display_truncate(&words, 0, ITEM_BYTES / 2);
    display_optional(&words, " (", action->event->rule);
    buf_puts(&words, action->event->rule.size ? ")" : "");
    note(report, action, what ? STEP_FLAGGED : STEP_DENIED, &words);
    report_unfold(report, action);
}

static int folded_last(const struct row *a, const struct row *b)
{
    return !!(a->marks & MARK_FOLDED) - !!(b->marks & MARK_FOLDED);
}

static void fold_shell_helpers(struct report *report, struct rowset *ran)
{
    for (size_t i = 0; i < ran->count; i++) {
        if (!(ran->rows[i]->marks & MARK_WORK))
            ran->rows[i]->marks |= MARK_FOLDED;
    }
    rowset_sort(ran, folded_last);
    report->folded[FOLDED_HELPERS] += report->shell_helpers;
    report->shell_helpers = 0;
}

static bool holds(const struct step *step, enum step_list list)
{
    return visible_rows(&step->lists[list]) || step->lists[list].unlisted;
}

static unsigned priority_of(const struct step *step)
{
    if (holds(step, STEP_DENIED) || holds(step, STEP_FLAGGED))
        return 4;
    if (holds(step, STEP_REACHED) || deleted_rows(&step->lists[STEP_CHANGED]))
        return 3;
    return holds(step, STEP_CHANGED) ? 2 : holds(step, STEP_RAN);
}

void report_finish_task(struct report *report)
{
    const struct rowset *sockets = &report->sections[SECTION_SOCKETS];

    for (size_t i = 0; i < sockets->count; i++) {
        if (!(sockets->rows[i]->marks & MARK_WORK))
            sockets->rows[i]->marks |= MARK_FOLDED;
    }
    for (size_t i = 0; i < report->steps.count; i++) {
        struct step *step = report->steps.items[i];
        bool maybe_asked = !report->steps.calls && step->has_shell && !step->explained;

        if (report->steps.calls)
            fold_shell_helpers(report, &step->lists[STEP_RAN]);
        step->priority = priority_of(step);
        step->folded = step->kind != STEP_CALL && !step->priority && !maybe_asked;
    }
}
