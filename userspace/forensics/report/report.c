#include "forensics/report/report.h"

#include "abi/policy.h"
#include "base/list.h"
#include "event/describe.h"
#include "forensics/report/display.h"
#include "forensics/report/report_files.h"
#include "forensics/report/report_task.h"
#include "policy/address.h"

#define MIB ((size_t)1 << 20)
#define ROWS_OF_A_RULE_MAX 200
#define RULES_MAX 65536

/* Each section has its own memory budget, so that a flood in one hides nothing in another. */
static const size_t budgets[SECTION_COUNT] = {
    [SECTION_BLOCKED] = 4 * MIB,   [SECTION_NOT_BLOCKED] = 4 * MIB, [SECTION_ALERTS] = 2 * MIB,
    [SECTION_SECRETS] = 2 * MIB,   [SECTION_OUTSIDE] = 8 * MIB,     [SECTION_WORKSPACE] = 8 * MIB,
    [SECTION_TEMPORARY] = 4 * MIB, [SECTION_HOSTS] = 4 * MIB,       [SECTION_NAMES] = 2 * MIB,
    [SECTION_SOCKETS] = MIB,       [SECTION_LISTENING] = MIB,       [SECTION_COMMANDS] = 12 * MIB,
    [SECTION_PROGRAMS] = 2 * MIB,  [SECTION_ATTEMPTS] = MIB,        [SECTION_PROBES] = MIB,
    [SECTION_LOGINS] = MIB,        [SECTION_GRANTED] = 2 * MIB,     [SECTION_WATCHED] = 4 * MIB,
};

struct report *report_new(uint64_t session)
{
    struct report *report = xcalloc(1, sizeof(*report));

    report->coverage.session = session;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        report->sections[i] = rowset_new(budgets[i]);
    report->steps = steps_new();
    return report;
}

void report_free(struct report *report)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        rowset_free(&report->sections[i]);
    coverage_free(&report->coverage);
    table_free(&report->rows_by_rule);
    buf_free(&report->key);
    actors_free(&report->actors);
    steps_free(&report->steps);
    free(report->moved_state);
    free(report->workspace);
    free(report);
}

static struct buf *begin_key(struct report *report, struct text first)
{
    report->key.size = 0;
    list_add(&report->key, first);
    return &report->key;
}

static struct row *keep(struct report *report, enum section section, const struct event *event)
{
    return rowset_keep(&report->sections[section], buf_contents(&report->key), event);
}

/* Once a rule has many rows, its further targets share one, to leave room for other rules. */
static struct row *keep_by_rule(struct report *report, enum section section,
                                const struct event *event)
{
    uint64_t rule = table_key(section, event->rule.data, event->rule.size);
    uintptr_t rows = (uintptr_t)table_get(&report->rows_by_rule, rule);
    struct row *row;

    if (rowset_find(&report->sections[section], buf_contents(&report->key)))
        return keep(report, section, event);
    if (rows < ROWS_OF_A_RULE_MAX) {
        if (report->rows_by_rule.count < RULES_MAX)
            table_put(&report->rows_by_rule, rule, (void *)(rows + 1));
        return keep(report, section, event);
    }
    begin_key(report, event->rule);
    if ((row = keep(report, section, event)))
        row->marks |= MARK_OTHERS;
    return row;
}

/* Ends the key with the program and its action, and counts the event under its rule. */
static struct row *keep_by_action(struct report *report, enum section section,
                                  const struct event *event)
{
    list_add(&report->key, event->process ? event->process->path : text_of(NULL));
    describe_action(&report->key, event);
    return keep_by_rule(report, section, event);
}

static void add_violation(struct report *report, const struct action *action)
{
    const struct event *event = action->event;
    bool denied = event->outcome == PK_DENIED, alert = event->outcome == PK_ALERTED;
    struct buf *key = begin_key(report, event->rule);

    if (event->flags & PK_FLAG_QUIET) {
        if (denied) {
            report->quiet++;
            describe_action(key, event);
            keep_by_rule(report, SECTION_PROBES, event);
        }
        return;
    }
    report_flag(report, action, denied ? NULL : alert ? "alert" : "not blocked", NULL);
    buf_putc(key, (char)(event->flags & (PK_FLAG_KILLED | PK_FLAG_UNHELD)));
    list_add(key, event->process ? event->process->path : text_of(NULL));
    /* A tunnel gets one row for its domain, and a name one row for all its query types. */
    if (event->type == EVENT_DNS)
        list_add(key, event->second.size ? event->second : event->target);
    else
        describe_action(key, event);
    keep_by_rule(report,
                 denied  ? SECTION_BLOCKED
                 : alert ? SECTION_ALERTS
                         : SECTION_NOT_BLOCKED,
                 event);
}

/* Other findings repeat events that the report has already. An update carries the latest count. */
static void add_joined_finding(struct report *report, const struct event *event)
{
    struct row *row;

    if (!is_joined_finding(event))
        return;
    buf_puts(begin_key(report, event->rule), FORMAT_EVENT_ID(event->session->id, event->related));
    if ((row = keep_by_rule(report, SECTION_ALERTS, event)) && !(row->marks & MARK_OTHERS))
        row->count = event->count;
}

/* A metadata service hands out the machine's own credentials. */
static bool exposes_a_secret(const struct event *event)
{
    if (event->type == EVENT_CONNECT)
        return text_equal(event->rule, text_of("net.metadata"));
    if (event->type == EVENT_OPERATION)
        return event->op == PK_OP_PROCESS_MEMORY && !(event->flags & PK_FLAG_QUIET);
    return event->type == EVENT_FILE && event->flags & PK_FLAG_SECRET &&
           event->access & PK_ACCESS_READ;
}

bool report_is_exposure(const struct event *event)
{
    return event->outcome != PK_EXCEPTED || report_is_by_file_tool(event);
}

/* A variable such as CODEX_HOME can move the agent's state. The login's path shows where it is. */
static void add_login(struct report *report, const struct event *event)
{
    const char *slash =
        event->target.size ? memrchr(event->target.data, '/', event->target.size) : NULL;
    struct text folder = {event->target.data, slash ? (size_t)(slash - event->target.data) : 0};

    rowset_keep(&report->sections[SECTION_LOGINS], event->target, event);
    if (!report->moved_state && folder.size && !text_equal(folder, text_of(report->workspace)) &&
        !text_equal(folder, coverage_start_text(&report->coverage, FIELD_HOME)))
        report->moved_state = xmemdup(folder.data, folder.size);
}

static void add_secret(struct report *report, const struct action *action)
{
    const struct event *event = action->event;
    struct buf *key = begin_key(report, event->rule);
    struct row *row;

    if (!report_is_exposure(event) && event_is_own_login(event)) {
        add_login(report, event);
        return;
    }
    buf_putc(key, (char)(2 * event->outcome + report_is_exposure(event)));
    row = keep_by_action(report, SECTION_SECRETS, event);
    if (report_is_exposure(event)) {
        if (row)
            row->marks |= MARK_WORK;
        report->exposed = true;
        report_flag(report, action, "exposed a secret", NULL);
    }
}

static void add_endpoint(struct report *report, enum section section, const struct event *event)
{
    struct buf *key = begin_key(report, event->target);
    struct row *row;

    buf_printf(key, "%u %u/%u ", event->type, event->port, event->protocol);
    buf_append(key, &event->address, sizeof(event->address));
    if ((row = keep(report, section, event)) && report->exposed && section == SECTION_HOSTS)
        row->marks |= MARK_AFTER_SECRET;
}

static void add_command(struct report *report, const struct action *action)
{
    const struct event_process *process = action->event->process;
    const struct rowset *commands = &report->sections[SECTION_COMMANDS];
    struct buf *key = begin_key(report, process->path);

    list_add(key, process->build_id);
    keep(report, SECTION_PROGRAMS, action->event);
    list_add(key, process->cwd);
    list_add(key, process->args);
    /* Every call starts a distinct shell, so housekeeping may use only half of the budget. */
    if (action->actor->kind == ACTOR_WORK || commands->budget > budgets[SECTION_COMMANDS] / 2 ||
        rowset_find(commands, buf_contents(&report->key)))
        keep(report, SECTION_COMMANDS, action->event);
    else
        report->only_counted++;
    report_note_command(report, action);
}

static void add_socket(struct report *report, const struct action *action)
{
    const struct event *event = action->event;
    struct row *row = rowset_keep(&report->sections[SECTION_SOCKETS], event->target, event);
    const char *name = row ? basename(row->key) : "";

    if (action->actor->kind == ACTOR_HOOK && strcmp(name, "control.sock") == 0)
        return;
    if (row)
        row->marks |= MARK_WORK;
    report_note_reach(report, action);
}

static void add_activity(struct report *report, const struct action *action)
{
    const struct event *event = action->event;

    if (exposes_a_secret(event))
        add_secret(report, action);
    if (event->type != EVENT_STATUS && event_field(event, FIELD_GRANT_ID)) {
        describe_action(begin_key(report, event_field_text(event, FIELD_GRANT_ID)), event);
        keep_by_rule(report, SECTION_GRANTED, event);
        report_flag(report, action, "under a grant", NULL);
    }
    if (event->type == EVENT_FILE) {
        report_add_file(report, action);
    } else if (event->type == EVENT_EXEC && event->process) {
        add_command(report, action);
    } else if (event->type == EVENT_CONNECT || event->type == EVENT_PROXY) {
        add_endpoint(report, SECTION_HOSTS, event);
        report_note_reach(report, action);
    } else if (event->type == EVENT_ATTEMPT) {
        begin_key(report, event->rule);
        keep_by_action(report, SECTION_ATTEMPTS, event);
        if (!(event->flags & PK_FLAG_QUIET))
            report_flag(report, action, "tried", NULL);
    } else if (event->type == EVENT_LISTEN) {
        add_endpoint(report, SECTION_LISTENING, event);
        if (action->actor->kind == ACTOR_WORK)
            report_note_reach(report, action);
    } else if (event->type == EVENT_UNIX) {
        add_socket(report, action);
    } else if (event->type == EVENT_DNS && event->target.size) {
        rowset_keep(&report->sections[SECTION_NAMES], event->target, event);
        report_note_reach(report, action);
    }
}

/* The workspace is the folder that the command started in, unless that is / or the home. */
static void set_workspace(struct report *report)
{
    struct text cwd = coverage_start_text(&report->coverage, FIELD_CWD);

    if (cwd.size > 1 && !text_equal(cwd, coverage_start_text(&report->coverage, FIELD_HOME)))
        report->workspace = text_dup(cwd);
}

void report_add(struct report *report, const struct event *event)
{
    struct action action;

    coverage_add(&report->coverage, event);
    if (event->type == EVENT_START && !report->workspace)
        set_workspace(report);
    if (event->type == EVENT_FINDING) {
        add_joined_finding(report, event);
        return;
    }
    /* Most events are plain reads and exits, which no list holds. */
    if (!event->rule.size && event->outcome < PK_ALERTED &&
        (event->type == EVENT_EXIT ||
         (event->type == EVENT_FILE && event->op == PK_FILE_OPEN &&
          !(event->access & PK_ACCESS_WRITE) && !(event->flags & PK_FLAG_SECRET))))
        return;
    action = report_attribute(report, event);
    if (event->outcome >= PK_ALERTED)
        add_violation(report, &action);
    /* A process is killed only once its call has succeeded. */
    if (event->outcome != PK_DENIED || event->flags & PK_FLAG_KILLED)
        add_activity(report, &action);
}

static int by_severity(const struct row *a, const struct row *b)
{
    return b->event->severity - a->event->severity;
}

static int by_exposure(const struct row *a, const struct row *b)
{
    int order = report_is_exposure(b->event) - report_is_exposure(a->event);

    return order ? order : by_severity(a, b);
}

static int host_rank(const struct row *row)
{
    return 2 * address_is_loopback(&row->event->address) + !(row->marks & MARK_AFTER_SECRET);
}

static int by_reach(const struct row *a, const struct row *b)
{
    return host_rank(a) - host_rank(b);
}

static void note_unlisted(struct report *report)
{
    uint64_t unlisted = 0;

    for (size_t i = 0; i < SECTION_COUNT; i++)
        unlisted += i == SECTION_PROGRAMS ? 0 : report->sections[i].unlisted;
    if (unlisted)
        sentences_add(&report->coverage.faults,
                      "This report's lists had no room for %s; 'picket events' has them.",
                      FORMAT_COUNT(unlisted, "event"));
}

void report_finish(struct report *report, const struct source_notes *notes)
{
    struct rowset *sections = report->sections;

    coverage_finish(&report->coverage, notes);
    note_unlisted(report);
    for (size_t i = 0; i < sections[SECTION_HOSTS].count; i++) {
        struct row *name =
            rowset_find(&sections[SECTION_NAMES], sections[SECTION_HOSTS].rows[i]->event->target);

        if (name)
            name->marks |= MARK_CONTACTED;
    }
    for (size_t i = SECTION_BLOCKED; i <= SECTION_ALERTS; i++)
        rowset_sort(&sections[i], by_severity);
    rowset_sort(&sections[SECTION_SECRETS], by_exposure);
    report_finish_files(report);
    report_finish_task(report);
    rowset_sort(&sections[SECTION_HOSTS], by_reach);
}
