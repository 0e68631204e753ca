/* What a session did, gathered in one pass over its events. */
#pragma once

#include "forensics/report/coverage.h"
#include "forensics/report/steps.h"

enum section {
    SECTION_BLOCKED,
    SECTION_NOT_BLOCKED, /* a rule denies it, and it went through */
    SECTION_ALERTS,
    SECTION_SECRETS,
    /* The key of these three is the path; they keep no event. */
    SECTION_OUTSIDE,
    SECTION_WORKSPACE,
    SECTION_TEMPORARY,
    SECTION_HOSTS,
    SECTION_NAMES, /* looked up */
    SECTION_SOCKETS,
    SECTION_LISTENING,
    SECTION_COMMANDS,
    SECTION_PROGRAMS,
    SECTION_ATTEMPTS, /* that failed before picket was asked */
    SECTION_PROBES,   /* denials by quiet rules */
    SECTION_LOGINS,   /* the agent's own, read by the agent */
    SECTION_WATCHED,  /* changes to files that a rule records; the key is the path */
    SECTION_GRANTED,  /* what a rule denies, and `picket allow` let through */
    SECTION_COUNT,
};

enum mark {
    MARK_CREATED = 1 << 0,
    MARK_WRITTEN = 1 << 1,
    MARK_MOVED_IN = 1 << 2,
    MARK_LINKED = 1 << 3,
    MARK_ATTRIBUTES = 1 << 4,
    MARK_MOUNT = 1 << 5,
    MARK_MOVED_AWAY = 1 << 6,
    MARK_DELETED = 1 << 7,
    MARK_CHANGE_LAST = MARK_DELETED,

    MARK_GONE = 1 << 8, /* its last change removed the path */
    MARK_OWN = 1 << 9,  /* its first change created it */
    MARK_CUT = 1 << 10, /* the path lacks its start */
    MARK_FOLDER = 1 << 11,
    MARK_AFTER_SECRET = 1 << 12, /* a host that was contacted after a secret was exposed */
    MARK_CONTACTED = 1 << 13,    /* a name that is among the hosts */
    MARK_OTHERS = 1 << 14,       /* the row stands for a rule's further targets */
    MARK_WORK = 1 << 15,         /* at least one of its events was not housekeeping */
    MARK_PLACEHOLDER = 1 << 16,  /* bubblewrap made it, to mount something on */
    MARK_FOLDED = 1 << 17,       /* only --all shows it; from report_finish() */
    MARK_HELPER = 1 << 18,       /* a command that folds if the session announces its calls */
};

/* Why something is folded away. */
enum folded {
    FOLDED_HELPERS,
    FOLDED_WRAPPERS,
    FOLDED_HOOKS,
    FOLDED_STATE,
    FOLDED_TEMPORARY,
    FOLDED_PLACEHOLDERS,
    FOLDED_COUNT,
};

/* An event, with who did it and in which step. The step is null if it found no room. */
struct action {
    const struct event *event;
    struct actor *actor;
    struct step *step;
};

struct report {
    struct coverage coverage;
    struct rowset sections[SECTION_COUNT];
    struct table rows_by_rule;
    uint64_t quiet; /* denials by quiet rules */
    bool exposed;
    char *workspace; /* or null */
    struct buf key;

    struct actors actors;
    struct steps steps;
    uint64_t folded[FOLDED_COUNT]; /* runs of commands, and paths */
    uint64_t only_counted;         /* folded runs that the list of commands leaves out */
    uint64_t shell_helpers;        /* runs that are marked MARK_HELPER */
    char *moved_state;             /* the folder of the agent's login, or null */
};

struct report *report_new(uint64_t session);
void report_free(struct report *report);
DEFINE_CLEANUP(struct report *, report_free)

void report_add(struct report *report, const struct event *event);
/* Sorts the sections, most important first. */
void report_finish(struct report *report, const struct source_notes *notes);

/* Whether a file that was there before the session is gone. */
static inline bool row_is_deleted(const struct row *row)
{
    return (row->marks & (MARK_GONE | MARK_OWN)) == MARK_GONE;
}

/*
 * Whether a secret that was read must be rotated. It need not be if its rule excepts the program,
 * as when npm reads ~/.npmrc, unless the agent's file tool read it and so sent it to the model.
 */
bool report_is_exposure(const struct event *event);

/* Whether the event touched the file that a running tool call names. */
static inline bool report_is_by_file_tool(const struct event *event)
{
    return text_equal(event_field_text(event, FIELD_TOOL_CALL_ATTRIBUTION), text_of("path-match"));
}

/* Returns the number of rows that are not folded. Sorting puts them first. */
static inline size_t visible_rows(const struct rowset *rowset)
{
    size_t count = 0;

    while (count < rowset->count && !(rowset->rows[count]->marks & MARK_FOLDED))
        count++;
    return count;
}

/* Returns the number of those that are deleted files, which come first among them. */
static inline size_t deleted_rows(const struct rowset *rowset)
{
    size_t count = 0, visible = visible_rows(rowset);

    while (count < visible && row_is_deleted(rowset->rows[count]))
        count++;
    return count;
}

/* Whether the event is a finding that joins several events, rather than repeating one. */
static inline bool is_joined_finding(const struct event *event)
{
    return event->rule.size >= strlen("join.") &&
           memcmp(event->rule.data, "join.", strlen("join.")) == 0;
}
