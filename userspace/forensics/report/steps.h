/* The steps of a task, with what each ran, changed, reached and was denied. Memory is bounded. */
#pragma once

#include "forensics/report/actors.h"
#include "forensics/report/rowset.h"

enum step_kind {
    STEP_CALL,
    STEP_JOB,   /* a process that the agent started outside any call, and its descendants */
    STEP_AGENT, /* the agent's own process, outside any call */
    STEP_KINDS,
};

/* The key of a changed file is its path. The other keys are words that are safe on a terminal. */
enum step_list {
    STEP_RAN,
    STEP_CHANGED,
    STEP_REACHED,
    STEP_DENIED,
    STEP_FLAGGED, /* alerts, secrets that were read, and changes to files that a rule names */
    STEP_LISTS,
};

struct step {
    enum step_kind kind;
    uint32_t number; /* of a call, from 1 */
    uint64_t first_time, last_time;
    uint64_t session, sequence; /* of its first event */
    uint64_t runs;              /* of a job's command */
    /* Each of these may be null. For a job, `asked` is its command, safe on a terminal. */
    char *id, *tool, *asked, *conversation, *subagent;
    bool has_shell;
    bool explained;    /* its shell started the hook or a sandbox, so it needs no line for itself */
    bool guessed;      /* it lists a command that may belong to a parallel call */
    bool folded;       /* it is all housekeeping; from report_finish() */
    unsigned priority; /* how much it matters to a responder; from report_finish() */
    struct rowset lists[STEP_LISTS];
};

struct steps {
    struct step **items; /* in order of their first events */
    size_t count;
    uint32_t calls;
    struct rowset index[STEP_KINDS]; /* a row's marks are its step's place in `items`, from 1 */
    size_t budgets[STEP_LISTS];
    struct buf key;
};

struct steps steps_new(void);
void steps_free(struct steps *steps);

/* The step that the event belongs to, or null if there is no room for it. */
struct step *steps_find(struct steps *steps, const struct event *event, const struct actor *actor);
/* Counts the event in a list of `step`, which may be null. Returns the row, or null. */
struct row *steps_note(struct steps *steps, struct step *step, enum step_list list, struct text key,
                       const struct event *event);
/* The events whose steps found no room. */
uint64_t steps_unlisted(const struct steps *steps);
