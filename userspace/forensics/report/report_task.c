#include "forensics/report/report_task.h"

#include "base/list.h"
#include "base/mem.h"
#include "event/describe.h"
#include "forensics/report/housekeeping.h"
#include "forensics/report/phrase.h"
#include "forensics/report/report_files.h"

#define ITEM_BYTES 400

/* The session changed it, or it came with the project. */
static bool is_planted_path(const struct report *report, struct text given)
{
    AUTO_FREE char *path = string_of(given);

    return path_is_within(path, report->workspace) || report_find_file(report, path);
}

static bool is_planted(const struct report *report, const struct event *event)
{
    return event->type == EVENT_EXEC && event->process &&
           (event->flags & PK_FLAG_MEMORY || is_planted_path(report, event->process->path));
}

struct deed report_place(struct report *report, const struct event *event)
{
    struct actor *actor = actors_add(&report->actors, event, is_planted(report, event));

    return (struct deed){event, actor, steps_find(&report->steps, event, actor)};
}

static struct row *note(struct report *report, const struct deed *deed, enum step_list list,
                        struct buf *words)
{
    phrase_clip(words, 0, ITEM_BYTES);
    return steps_note(&report->steps, deed->step, list, (struct text){words->data, words->size},
                      deed->event);
}

/* The arguments from an installed script's name on: "npm test", not "env node /usr/bin/npm test".
 */
static struct text script_arguments(const struct report *report,
                                    const struct event_process *process)
{
    struct text rest = process->args, word;

    while (process->script.size && list_next(&rest, &word)) {
        const char *start = word.data;

        if (!text_equal(word, process->script))
            continue;
        if (*start == '/' && !is_planted_path(report, word))
            start = (const char *)memrchr(word.data, '/', word.size) + 1;
        return (struct text){start, (size_t)(process->args.data + process->args.size - start)};
    }
    return process->args;
}

/* A program chooses its first argument, so its path is added where that could mislead. */
static void put_command(struct buf *out, const struct report *report, const struct event *event)
{
    struct event_process process = *event->process;
    AUTO_FREE char *path = string_of(process.path), *name = string_of(process.args);
    bool as_named = starts_with(basename(path), basename(name)) && *basename(name);

    process.args = script_arguments(report, &process);
    if (!process.script.size && program_is_system(name) && strcmp(name, path) == 0) {
        process.args.data += basename(name) - name;
        process.args.size -= (size_t)(basename(name) - name);
    }
    if (is_planted_path(report, process.path) || event->flags & PK_FLAG_MEMORY
            ? !as_named || !strchr(name, '/')
            : !as_named && !program_is_system(path)) {
        phrase_fact(out, "[", process.path);
        buf_puts(out, *path ? "] " : "");
    }
    describe_command(out, &process);
}

static struct row *list_command(struct report *report, const struct deed *deed, uint32_t marks)
{
    AUTO_BUF struct buf words = {0};
    struct row *row;

    put_command(&words, report, deed->event);
    if ((row = note(report, deed, STEP_RAN, &words)))
        row->marks |= marks;
    if (row && text_equal(event_field_text(deed->event, "tool_call.attribution"),
                          text_of("time-ambiguous")))
        deed->step->guessed = true;
    return row;
}

void report_note_command(struct report *report, const struct deed *deed)
{
    struct actor *actor = deed->actor;
    struct step *step = deed->step;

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
        list_command(report, deed, MARK_WORK);
    } else if (actor->kind == ACTOR_HELPER && actor->in_shell && !report->steps.calls) {
        /* Without hooks, the shell that the model asked for looks like one of the agent's own. */
        report->shell_helpers++;
        list_command(report, deed, MARK_HELPER);
    } else if (actor->kind == ACTOR_HELPER) {
        report->folded[FOLDED_HELPERS]++;
    }
}

void report_reveal(struct report *report, const struct deed *deed)
{
    struct actor *actor = deed->actor;
    struct row *row;

    if (actor->listed || !deed->event->process ||
        (actor->kind != ACTOR_HELPER && actor->kind != ACTOR_HOOK))
        return;
    /* The hook tries the file that a call names, on the call's behalf. */
    if (actor->kind == ACTOR_HOOK && report_is_by_file_tool(deed->event))
        return;
    actor->listed = true;
    row = list_command(report, deed, MARK_WORK);
    /* This run was counted when it started. */
    if (row && row->marks & MARK_HELPER && row->count > 1)
        row->count--;
}

void report_note_reach(struct report *report, const struct deed *deed)
{
    const struct event *event = deed->event;
    AUTO_BUF struct buf words = {0};

    /* The agent's traffic between calls is in the list of hosts. */
    if (deed->step && deed->step->kind == STEP_AGENT && event->session->agent.size)
        return;
    if (event->type == EVENT_DNS)
        phrase_fact(&words, "look up ", event->target);
    else
        describe_action(&words, event);
    note(report, deed, STEP_REACHED, &words);
    report_reveal(report, deed);
}

static void note_ruled(struct report *report, const struct deed *deed, enum step_list list,
                       const char *what, struct text target)
{
    AUTO_BUF struct buf words = {0};

    if (what)
        buf_printf(&words, "%s: ", what);
    if (target.size)
        phrase_text(&words, target);
    else
        describe_action(&words, deed->event);
    phrase_clip(&words, 0, ITEM_BYTES / 2);
    phrase_fact(&words, " (", deed->event->rule);
    buf_puts(&words, deed->event->rule.size ? ")" : "");
    note(report, deed, list, &words);
    report_reveal(report, deed);
}

void report_flag(struct report *report, const struct deed *deed, const char *what,
                 struct text target)
{
    note_ruled(report, deed, STEP_FLAGGED, what, target);
}

void report_note_verdict(struct report *report, const struct deed *deed)
{
    if (deed->event->outcome == PK_DENIED)
        note_ruled(report, deed, STEP_DENIED, NULL, text_of(NULL));
    else
        report_flag(report, deed, deed->event->outcome == PK_ALERTED ? "alert" : "not blocked",
                    text_of(NULL));
}

static int folded_last(const struct row *a, const struct row *b)
{
    return !!(a->marks & MARK_FOLDED) - !!(b->marks & MARK_FOLDED);
}

static void fold_shell_helpers(struct report *report, struct tally *ran)
{
    for (size_t i = 0; i < ran->count; i++) {
        if (!(ran->rows[i]->marks & MARK_WORK))
            ran->rows[i]->marks |= MARK_FOLDED;
    }
    tally_sort(ran, folded_last);
    report->folded[FOLDED_HELPERS] += report->shell_helpers;
    report->shell_helpers = 0;
}

static bool holds(const struct step *step, enum step_list list)
{
    return rows_in_sight(&step->lists[list]) || step->lists[list].unlisted;
}

static unsigned weight_of(const struct step *step)
{
    const struct tally *changed = &step->lists[STEP_CHANGED];

    if (holds(step, STEP_DENIED) || holds(step, STEP_FLAGGED))
        return 4;
    if (holds(step, STEP_REACHED) || (rows_in_sight(changed) && row_is_deleted(changed->rows[0])))
        return 3;
    return holds(step, STEP_CHANGED) ? 2 : holds(step, STEP_RAN);
}

void report_finish_task(struct report *report)
{
    const struct tally *sockets = &report->sections[SECTION_SOCKETS];

    for (size_t i = 0; i < sockets->count; i++) {
        if (!(sockets->rows[i]->marks & MARK_WORK))
            sockets->rows[i]->marks |= MARK_FOLDED;
    }
    for (size_t i = 0; i < report->steps.count; i++) {
        struct step *step = report->steps.items[i];
        bool maybe_asked = !report->steps.calls && step->has_shell && !step->explained;

        if (report->steps.calls)
            fold_shell_helpers(report, &step->lists[STEP_RAN]);
        step->weight = weight_of(step);
        step->folded = step->kind != STEP_CALL && !step->weight && !maybe_asked;
    }
}
