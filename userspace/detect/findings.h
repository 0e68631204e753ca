/* A session's findings. Each counts the violations of one rule on one target. */
#pragma once

#include "detect/catalog.h"
#include "event/event.h"

#define ANCESTRY_MAX 8

/* What detection needs from the session whose events it is shown. */
struct detect_source {
    void *context;
    uint64_t seed;       /* for hashing texts that a process chose */
    const uint64_t *now; /* CLOCK_BOOTTIME */
    bool replaying;      /* the events are from the journal, so nothing may be emitted */

    /* Adds an event to the session. It must not show it to detection before it returns. */
    void (*emit)(void *context, const struct event *event);
    /* Returns the session's rule of that id, or null. With `alerting`, it must alert or deny. */
    const struct rule_info *(*rule)(void *context, struct text id, bool alerting);
    /* Lists the ancestors of `parent`, nearest first, and returns their number. */
    size_t (*ancestry)(void *context, const struct event_process *parent,
                       struct event_process out[ANCESTRY_MAX]);
};

/* Borrows `source`. */
struct findings *findings_new(const struct detect_source *source);
void findings_free(struct findings *findings);

/* Whether the event broke a rule that is not quiet. */
static inline bool event_is_violation(const struct event *event)
{
    return event->outcome >= PK_ALERTED && !(event->flags & PK_FLAG_QUIET) && event->rule.size &&
           event->type != EVENT_FINDING;
}

/*
 * Counts a violation. If it starts a finding, that gets the extra `fields`, at most 2. Returns how
 * many times the violation has now happened.
 */
uint64_t findings_note(struct findings *findings, const struct event *event,
                       const struct event_field *fields, size_t field_count);

struct joined {
    enum catalog_kind kind;
    struct text target; /* tells this finding from others of its kind */
    uint64_t count;     /* to add */
    const struct event_field *fields;
    size_t field_count;
};

/* Adds to a finding from the catalog. If the finding is new, `event` becomes its cause. */
void findings_join(struct findings *findings, const struct event *event,
                   const struct joined *joined);

/* Marks a finding from the journal as sent. */
void findings_replay(struct findings *findings, const struct event *event);
/* Sends the findings whose count has changed: all of them, or only those that are due. */
void findings_report(struct findings *findings, bool all);
/* Appends a line for each of the first alerts of medium or higher severity. */
void findings_summary(const struct findings *findings, struct buf *out);
