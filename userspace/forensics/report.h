/* What a session did, gathered in one pass over its events. */
#pragma once

#include "forensics/coverage.h"
#include "forensics/tally.h"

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

    MARK_GONE = 1 << 8, /* its last change took the name away */
    MARK_OWN = 1 << 9,  /* its first change made it */
    MARK_CUT = 1 << 10, /* the path lacks its start */
    MARK_FOLDER = 1 << 11,
    MARK_AFTER_SECRET = 1 << 12, /* a host that was contacted after a secret was exposed */
    MARK_CONTACTED = 1 << 13,    /* a name that is among the hosts */
    MARK_OTHERS = 1 << 14,       /* the row stands for a rule's further targets */
};

struct report {
    struct coverage coverage;
    struct tally sections[SECTION_COUNT];
    struct table rows_by_rule;
    uint64_t quiet; /* denials by quiet rules */
    bool exposed;
    char *workspace; /* or null */
    struct buf key;
};

struct report *report_new(uint64_t session);
void report_free(struct report *report);
DEFINE_CLEANUP(struct report *, report_free)

void report_add(struct report *report, const struct event *event);
/* Sorts the sections, most important first. */
void report_finish(struct report *report, const struct source_notes *notes);

/* Without `all`, long lists are folded and long commands cut. */
void report_write_text(struct buf *out, const struct report *report, bool all);
/* One object, with no newline. */
void report_write_json(struct buf *out, const struct report *report, const char *source);

/* report_files.c */
void report_add_file(struct report *report, const struct event *event);
int report_compare_paths(const struct row *a, const struct row *b);
/* The words for a file's marks, each NUL-terminated. */
void report_changes(struct buf *out, uint32_t marks);
/* Whether a file that was there before the session is gone. */
static inline bool row_is_deleted(const struct row *row)
{
    return (row->marks & (MARK_GONE | MARK_OWN)) == MARK_GONE;
}

/* Rows that share a folder, shown as one line. */
struct fold {
    size_t first, count;
    size_t prefix; /* the bytes of the path that they share */
};

/* Covers sorted rows with about `lines` folds, opening the small ones first. Free the result. */
struct fold *report_fold(struct row *const *rows, size_t count, size_t lines, size_t *folds);
