#include "forensics/report.h"

#include "base/list.h"
#include "base/mem.h"
#include "event/describe.h"
#include "event/names.h"
#include "forensics/phrase.h"
#include "policy/address.h"
#include "policy/variables.h"

#define MIB ((size_t)1 << 20)
#define ROWS_OF_A_RULE_MAX 200
#define RULES_MAX 65536

/* Each section has its own, so that a flood in one hides nothing in another. */
static const size_t budgets[SECTION_COUNT] = {
    [SECTION_BLOCKED] = 4 * MIB,   [SECTION_NOT_BLOCKED] = 4 * MIB, [SECTION_ALERTS] = 2 * MIB,
    [SECTION_SECRETS] = 2 * MIB,   [SECTION_OUTSIDE] = 8 * MIB,     [SECTION_WORKSPACE] = 8 * MIB,
    [SECTION_TEMPORARY] = 4 * MIB, [SECTION_HOSTS] = 4 * MIB,       [SECTION_NAMES] = 2 * MIB,
    [SECTION_SOCKETS] = MIB,       [SECTION_LISTENING] = MIB,       [SECTION_COMMANDS] = 12 * MIB,
    [SECTION_PROGRAMS] = 2 * MIB,  [SECTION_ATTEMPTS] = MIB,
};

struct report *report_new(uint64_t session)
{
    struct report *report = xcalloc(1, sizeof(*report));

    report->coverage.session = session;
    for (size_t i = 0; i < SECTION_COUNT; i++)
        report->sections[i] = tally_new(budgets[i]);
    return report;
}

void report_free(struct report *report)
{
    for (size_t i = 0; i < SECTION_COUNT; i++)
        tally_free(&report->sections[i]);
    coverage_free(&report->coverage);
    table_free(&report->rows_by_rule);
    buf_free(&report->key);
    free(report->workspace);
    free(report);
}

static struct buf *begin_key(struct report *report, struct text first)
{
    report->key.size = 0;
    list_add(&report->key, first);
    return &report->key;
}

static struct text key_of(const struct report *report)
{
    return (struct text){report->key.data, report->key.size};
}

static struct row *keep(struct report *report, enum section section, const struct event *event)
{
    return tally_keep(&report->sections[section], key_of(report), event);
}

/* Past a number of targets, a rule's further ones share a row, which leaves room for other rules.
 */
static struct row *keep_by_rule(struct report *report, enum section section,
                                const struct event *event)
{
    uint64_t rule = table_key(section, event->rule.data, event->rule.size);
    uintptr_t rows = (uintptr_t)table_get(&report->rows_by_rule, rule);
    struct row *row;

    if (tally_find(&report->sections[section], key_of(report)))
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

static void add_violation(struct report *report, const struct event *event)
{
    struct buf *key = begin_key(report, event->rule);

    if (event->flags & PK_FLAG_QUIET) {
        report->quiet += event->outcome == PK_DENIED;
        return;
    }
    buf_putc(key, (char)(event->flags & (PK_FLAG_KILLED | PK_FLAG_UNHELD)));
    list_add(key, event->process ? event->process->path : text_of(NULL));
    /* A tunnel is its domain, and a name is one row for all its query types. */
    if (event->type == EVENT_DNS)
        list_add(key, event->second.size ? event->second : event->target);
    else
        describe_action(key, event);
    keep_by_rule(report,
                 event->outcome == PK_DENIED       ? SECTION_BLOCKED
                 : event->outcome == PK_WOULD_DENY ? SECTION_NOT_BLOCKED
                                                   : SECTION_ALERTS,
                 event);
}

/* Other findings repeat events that the report has already. An update carries the latest count. */
static void add_joined_finding(struct report *report, const struct event *event)
{
    struct row *row;

    if (event->rule.size < strlen("join.") ||
        memcmp(event->rule.data, "join.", strlen("join.")) != 0)
        return;
    phrase_event_id(begin_key(report, event->rule), event->session->id, event->related);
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

static void add_secret(struct report *report, const struct event *event)
{
    struct buf *key = begin_key(report, event->rule);

    buf_putc(key, (char)event->outcome);
    list_add(key, event->process ? event->process->path : text_of(NULL));
    describe_action(key, event);
    keep_by_rule(report, SECTION_SECRETS, event);
    report->exposed |= event->outcome != PK_EXCEPTED;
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

static void add_command(struct report *report, const struct event *event)
{
    const struct event_process *process = event->process;
    struct buf *key = begin_key(report, process->path);

    list_add(key, process->build_id);
    keep(report, SECTION_PROGRAMS, event);
    list_add(key, process->cwd);
    list_add(key, process->args);
    keep(report, SECTION_COMMANDS, event);
}

static void add_attempt(struct report *report, const struct event *event)
{
    struct buf *key = begin_key(report, event->rule);

    list_add(key, event->process ? event->process->path : text_of(NULL));
    describe_action(key, event);
    keep_by_rule(report, SECTION_ATTEMPTS, event);
}

static void add_activity(struct report *report, const struct event *event)
{
    if (exposes_a_secret(event))
        add_secret(report, event);
    if (event->type == EVENT_FILE)
        report_add_file(report, event);
    else if (event->type == EVENT_EXEC && event->process)
        add_command(report, event);
    else if (event->type == EVENT_CONNECT || event->type == EVENT_PROXY)
        add_endpoint(report, SECTION_HOSTS, event);
    else if (event->type == EVENT_ATTEMPT)
        add_attempt(report, event);
    else if (event->type == EVENT_LISTEN)
        add_endpoint(report, SECTION_LISTENING, event);
    else if (event->type == EVENT_UNIX)
        tally_keep(&report->sections[SECTION_SOCKETS], event->target, event);
    else if (event->type == EVENT_DNS && event->target.size)
        tally_keep(&report->sections[SECTION_NAMES], event->target, event);
}

/* As for findings: the folder that the command started in, unless that is / or the home. */
static void set_workspace(struct report *report)
{
    struct text cwd = coverage_fact(&report->coverage, "cwd");

    if (cwd.size > 1 && !text_equal(cwd, coverage_fact(&report->coverage, "home")))
        report->workspace = xmemdup(cwd.data, cwd.size);
}

void report_add(struct report *report, const struct event *event)
{
    coverage_add(&report->coverage, event);
    if (event->type == EVENT_START && !report->workspace)
        set_workspace(report);
    if (event->type == EVENT_FINDING) {
        add_joined_finding(report, event);
        return;
    }
    if (event->outcome >= PK_ALERTED)
        add_violation(report, event);
    /* A process is killed only once its call has succeeded. */
    if (event->outcome != PK_DENIED || event->flags & PK_FLAG_KILLED)
        add_activity(report, event);
}

static int by_severity(const struct row *a, const struct row *b)
{
    return b->event->severity - a->event->severity;
}

static int by_exposure(const struct row *a, const struct row *b)
{
    int order = (a->event->outcome == PK_EXCEPTED) - (b->event->outcome == PK_EXCEPTED);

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
    AUTO_BUF struct buf sentence = {0};
    uint64_t unlisted = 0;

    for (size_t i = 0; i < SECTION_COUNT; i++)
        unlisted += i == SECTION_PROGRAMS ? 0 : report->sections[i].unlisted;
    if (!unlisted)
        return;
    buf_puts(&sentence, "This report's lists had no room for ");
    phrase_count(&sentence, unlisted, "event");
    buf_puts(&sentence, "; 'picket events' has them.");
    strings_add(&report->coverage.faults, buf_string(&sentence));
}

void report_finish(struct report *report, const struct source_notes *notes)
{
    struct tally *sections = report->sections;

    coverage_finish(&report->coverage, notes);
    note_unlisted(report);
    for (size_t i = 0; i < sections[SECTION_HOSTS].count; i++) {
        struct row *name =
            tally_find(&sections[SECTION_NAMES], sections[SECTION_HOSTS].rows[i]->event->target);

        if (name)
            name->marks |= MARK_CONTACTED;
    }
    for (size_t i = SECTION_BLOCKED; i <= SECTION_ALERTS; i++)
        tally_sort(&sections[i], by_severity);
    tally_sort(&sections[SECTION_SECRETS], by_exposure);
    for (size_t i = SECTION_OUTSIDE; i <= SECTION_TEMPORARY; i++)
        tally_sort(&sections[i], report_compare_paths);
    tally_sort(&sections[SECTION_HOSTS], by_reach);
}
