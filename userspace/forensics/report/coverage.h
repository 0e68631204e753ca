/* How much of a session the record holds, so that a report can say what it may lack. */
#pragma once

#include "base/table.h"
#include "forensics/source/source.h"

/* Zero, with `session` set, is a valid empty one. */
struct coverage {
    uint64_t session; /* the one that was asked for; those below it count too */
    struct event_session *identity;
    struct event *start, *stop; /* its own, or null */
    uint64_t first_time, last_time;
    uint64_t events;
    uint64_t lost;         /* announced by loss events */
    uint64_t missing;      /* numbered, and neither here nor announced; from coverage_finish() */
    uint64_t cut, unknown; /* events with a cut path or arguments; execs with no arguments */
    bool has_status;
    uint32_t status;     /* the command's wait status */
    struct table tracks; /* by session */
    uint64_t untracked;  /* events of sessions past the limit */

    struct strings faults; /* why the record is partial; from coverage_finish() */
    struct strings gaps;   /* what the engine could not record or enforce */
    struct strings notes;  /* policy changes, freezes and the like */
    struct strings loss_reasons;
};

void coverage_add(struct coverage *coverage, const struct event *event);
void coverage_finish(struct coverage *coverage, const struct source_notes *notes);
void coverage_free(struct coverage *coverage);

/* A text field of the start event; empty without one. */
struct text coverage_start_text(const struct coverage *coverage, enum field_id id);
/* "exit 0", or how else the session ended. Appends nothing if that is unknown. */
void coverage_ending(struct buf *out, const struct coverage *coverage);
