#include "forensics/report/report_json.h"

#include "base/json.h"
#include "event/describe.h"
#include "forensics/report/display.h"
#include "forensics/report/report_files.h"

typedef void row_writer(struct buf *out, const struct row *row);

static const char *const folded_names[FOLDED_COUNT] = {
    [FOLDED_HELPERS] = "helper",      [FOLDED_WRAPPERS] = "wrapper",
    [FOLDED_HOOKS] = "hook",          [FOLDED_STATE] = "state",
    [FOLDED_TEMPORARY] = "temporary", [FOLDED_PLACEHOLDERS] = "placeholder",
};

static void put_flag(struct buf *out, const char *key, uint32_t value)
{
    if (value)
        json_put_bool(out, key, true);
}

static void put_workload(struct buf *out, const struct workload *workload)
{
    AUTO_BUF struct buf text = {0};

    if (workload_is_empty(workload))
        return;
    workload_describe(&text, workload);
    json_begin(out, "workload");
    workload_put_json(out, workload);
    json_put_string(out, "text", buf_string(&text));
    json_end(out);
}

static void put_session(struct buf *out, const struct report *report)
{
    const struct coverage *coverage = &report->coverage;
    const struct event_session *identity = coverage->identity;
    AUTO_BUF struct buf ending = {0};

    json_begin(out, "session");
    json_put_string(out, "id", FORMAT_SESSION(coverage->session));
    if (identity && identity->ancestors[0])
        json_put_string(out, "parent", FORMAT_SESSION(identity->ancestors[0]));
    json_put_texts(out, "command", coverage_start_text(coverage, FIELD_COMMAND));
    json_put_optional(out, "user", coverage_start_text(coverage, FIELD_USER));
    json_put_optional(out, "host", identity ? identity->hostname : text_of(NULL));
    json_put_optional(out, "agent", identity ? identity->agent : text_of(NULL));
    if (identity)
        put_workload(out, &identity->workload);
    json_put_optional(out, "cwd", coverage_start_text(coverage, FIELD_CWD));
    json_put_string(out, "workspace", report->workspace);
    json_put_optional(out, "policy",
                      coverage->start ? coverage->start->policy_name : text_of(NULL));
    json_put_optional(out, "mode", coverage_start_text(coverage, FIELD_MODE));
    json_put_string(out, "first", FORMAT_TIME(coverage->first_time));
    json_put_string(out, "last", FORMAT_TIME(coverage->last_time));
    coverage_ending(&ending, coverage);
    json_put_optional(out, "ending", buf_contents(&ending));
    json_put_number(out, "nested", coverage->tracks.count - (identity != NULL));
    json_end(out);
}

static void put_completeness(struct buf *out, const struct coverage *coverage, const char *source)
{
    json_begin(out, "completeness");
    json_put_bool(out, "complete", !coverage->faults.count);
    display_json_list(out, "faults", &coverage->faults);
    json_put_bool(out, "from_launch", coverage->start);
    json_put_bool(out, "to_end", coverage->stop);
    json_put_number(out, "events", coverage->events);
    json_put_number(out, "lost", coverage->lost);
    json_put_number(out, "missing", coverage->missing);
    json_put_optional(out, "engine", coverage_start_text(coverage, FIELD_ENGINE));
    json_put_optional(out, "record", coverage_start_text(coverage, FIELD_RECORD));
    display_json_list(out, "gaps", &coverage->gaps);
    display_json_list(out, "notes", &coverage->notes);
    json_put_string(out, "source", source);
    json_end(out);
}

static void put_endpoint(struct buf *out, const struct row *row)
{
    const struct event *event = row->event;

    json_put_optional(out, "name", event->target);
    if (!event_lacks_address(event))
        json_put_string(out, "address", FORMAT_ADDRESS(&event->address));
    json_put_number(out, "port", event->port);
    json_put_string(out, "protocol", word_for(WORDS_PROTOCOL, event->protocol));
    put_flag(out, "claimed", event->type == EVENT_PROXY);
    if (event->type != EVENT_LISTEN)
        json_put_bool(out, "after_secret", row->marks & MARK_AFTER_SECRET);
}

static void put_verdict(struct buf *out, const struct row *row)
{
    const struct event *event = row->event;
    AUTO_BUF struct buf action = {0};

    describe_action(&action, event);
    json_put_string(out, "action", buf_string(&action));
    json_put_optional(out, "target", event->target);
    json_put_text(out, "rule", event->rule);
    json_put_optional(out, "title", event->message);
    json_put_string(out, "outcome", word_for(WORDS_OUTCOME, event->outcome));
    json_put_string(out, "severity", word_for(WORDS_SEVERITY, event->severity));
    json_put_texts(out, "attack", event->attacks);
    put_flag(out, "killed", event->flags & PK_FLAG_KILLED);
    put_flag(out, "unheld", event->flags & PK_FLAG_UNHELD);
    put_flag(out, "other_targets", row->marks & MARK_OTHERS);
    json_put_optional(out, "grant", event_field_text(event, FIELD_GRANT_ID));
}

static void put_secret(struct buf *out, const struct row *row)
{
    put_verdict(out, row);
    json_put_bool(out, "rotate", row->marks & MARK_WORK);
}

static void put_file(struct buf *out, const struct row *row)
{
    AUTO_BUF struct buf changes = {0};

    report_changes(&changes, row->marks);
    json_put_text(out, "path", row_key(row));
    json_put_bool(out, "deleted", row_is_deleted(row));
    json_put_texts(out, "changes", buf_contents(&changes));
    put_flag(out, "cut", row->marks & MARK_CUT);
    if (row->marks & MARK_FOLDED)
        json_put_string(out, "folded", folded_names[report_why_folded(row)]);
}

static void put_watched(struct buf *out, const struct row *row)
{
    put_file(out, row);
    json_put_text(out, "rule", row->event->rule);
    json_put_bool(out, "by_tool", row->marks & MARK_WORK);
}

static void put_name(struct buf *out, const struct row *row)
{
    json_put_text(out, "name", row_key(row));
    json_put_bool(out, "contacted", row->marks & MARK_CONTACTED);
}

static void put_socket(struct buf *out, const struct row *row)
{
    json_put_text(out, "path", row_key(row));
    if (row->marks & MARK_FOLDED)
        json_put_string(out, "folded", folded_names[FOLDED_HOOKS]);
}

static void put_program(struct buf *out, const struct row *row)
{
    const struct event_process *process = row->event->process;

    json_put_text(out, "path", process->path);
    display_json_text(out, "build_id", process->build_id);
    put_flag(out, "from_memory", row->event->flags & PK_FLAG_MEMORY);
}

static void put_command(struct buf *out, const struct row *row)
{
    const struct event_process *process = row->event->process;

    json_put_texts(out, "arguments", process->args);
    put_program(out, row);
    json_put_optional(out, "script", process->script);
    json_put_optional(out, "cwd", process->cwd);
    put_flag(out, "cut", process->flags & PROCESS_ARGS_CUT);
}

static void put_common(struct buf *out, const struct row *row)
{
    const struct event *event = row->event;

    if (event && event->process)
        json_put_text(out, "program", event->process->name);
    else
        json_put_string(out, "program", row->program);
    json_put_number(out, "count", row->count);
    json_put_string(out, "first", FORMAT_TIME(row->first_time));
    json_put_string(out, "last", FORMAT_TIME(row->last_time));
    json_put_string(out, "event", FORMAT_EVENT_ID(row->session, row->sequence));
    if (event && event_field(event, FIELD_TOOL_CALL_ATTRIBUTION)) {
        json_begin(out, "tool_call");
        json_put_text(out, "id", event_field_text(event, FIELD_TOOL_CALL_ID));
        json_put_text(out, "attribution", event_field_text(event, FIELD_TOOL_CALL_ATTRIBUTION));
        json_end(out);
    }
}

static const struct {
    const char *name;
    row_writer *put_row;
} sections[SECTION_COUNT] = {
    [SECTION_BLOCKED] = {"blocked", put_verdict},
    [SECTION_NOT_BLOCKED] = {"not_blocked", put_verdict},
    [SECTION_ALERTS] = {"alerts", put_verdict},
    [SECTION_SECRETS] = {"secrets", put_secret},
    [SECTION_OUTSIDE] = {"files_outside", put_file},
    [SECTION_WORKSPACE] = {"files_in_workspace", put_file},
    [SECTION_TEMPORARY] = {"files_temporary", put_file},
    [SECTION_HOSTS] = {"hosts", put_endpoint},
    [SECTION_NAMES] = {"names", put_name},
    [SECTION_SOCKETS] = {"sockets", put_socket},
    [SECTION_LISTENING] = {"listening", put_endpoint},
    [SECTION_COMMANDS] = {"commands", put_command},
    [SECTION_PROGRAMS] = {"programs", put_program},
    [SECTION_ATTEMPTS] = {"attempts", put_verdict},
    [SECTION_PROBES] = {"probes", put_verdict},
    [SECTION_GRANTED] = {"granted", put_verdict},
    [SECTION_LOGINS] = {"logins", put_verdict},
    [SECTION_WATCHED] = {"files_watched", put_watched},
};

static void put_step_lists(struct buf *out, const struct step *step)
{
    static const char *const names[STEP_LISTS] = {
        [STEP_RAN] = "ran",       [STEP_CHANGED] = "changed", [STEP_REACHED] = "reached",
        [STEP_DENIED] = "denied", [STEP_FLAGGED] = "flagged",
    };
    uint64_t unlisted = 0;

    for (size_t list = 0; list < STEP_LISTS; list++) {
        const struct rowset *rowset = &step->lists[list];

        json_begin_list(out, names[list]);
        for (size_t i = 0, count = visible_rows(rowset); i < count; i++) {
            json_begin(out, NULL);
            if (list == STEP_CHANGED)
                put_file(out, rowset->rows[i]);
            else
                json_put_text(out, "text", row_key(rowset->rows[i]));
            put_common(out, rowset->rows[i]);
            json_end(out);
        }
        json_end_list(out);
        unlisted += rowset->unlisted;
    }
    if (unlisted)
        json_put_number(out, "unlisted", unlisted);
}

static void put_step(struct buf *out, const struct step *step)
{
    json_begin(out, NULL);
    if (step->kind == STEP_CALL) {
        json_put_number(out, "number", step->number);
        json_put_string(out, "id", step->id);
        json_put_string(out, "tool", step->tool);
        json_put_string(out, "asked", step->asked);
        json_put_optional(out, "conversation", text_of(step->conversation));
        put_flag(out, "ambiguous", step->guessed);
        json_put_optional(out, "subagent", text_of(step->subagent));
    } else {
        json_put_string(out, "command", step->asked);
    }
    json_put_string(out, "first", FORMAT_TIME(step->first_time));
    json_put_string(out, "last", FORMAT_TIME(step->last_time));
    json_put_string(out, "event", FORMAT_EVENT_ID(step->session, step->sequence));
    put_step_lists(out, step);
    json_end(out);
}

static void put_task(struct buf *out, const struct report *report)
{
    static const char *const names[] = {"calls", "outside_calls"};

    for (size_t outside = 0; outside < ARRAY_SIZE(names); outside++) {
        json_begin_list(out, names[outside]);
        for (size_t i = 0; i < report->steps.count; i++) {
            const struct step *step = report->steps.items[i];

            if (!step->folded && (step->kind != STEP_CALL) == outside)
                put_step(out, step);
        }
        json_end_list(out);
    }
    json_begin(out, "folded");
    for (size_t i = 0; i < FOLDED_COUNT; i++)
        json_put_number(out, folded_names[i], report->folded[i]);
    json_end(out);
}

void report_write_json(struct buf *out, const struct report *report, const char *source)
{
    json_begin(out, NULL);
    put_session(out, report);
    put_completeness(out, &report->coverage, source);
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        json_begin_list(out, sections[i].name);
        for (size_t j = 0; j < report->sections[i].count; j++) {
            json_begin(out, NULL);
            sections[i].put_row(out, report->sections[i].rows[j]);
            put_common(out, report->sections[i].rows[j]);
            json_end(out);
        }
        json_end_list(out);
        if (i == SECTION_BLOCKED)
            json_put_number(out, "quiet_denials", report->quiet);
        if (i == SECTION_SECRETS)
            json_put_texts(out, "secret_variables",
                           coverage_start_text(&report->coverage, FIELD_SECRET_VARIABLES));
    }
    put_task(out, report);
    json_begin(out, "unlisted");
    if (report->only_counted)
        json_put_number(out, "folded_commands", report->only_counted);
    if (steps_unlisted(&report->steps))
        json_put_number(out, "calls", steps_unlisted(&report->steps));
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (report->sections[i].unlisted)
            json_put_number(out, sections[i].name, report->sections[i].unlisted);
    }
    json_end(out);
    json_end(out);
}
