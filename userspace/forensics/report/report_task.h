/* Puts each event in its step of the task, and decides which commands and steps fold away. */
#pragma once

#include "forensics/report/report.h"

/* Finds the event's actor and step, which are valid until the next call. */
struct action report_attribute(struct report *report, const struct event *event);

void report_note_command(struct report *report, const struct action *action);
/* A connection, a listening socket or a look-up. */
void report_note_reach(struct report *report, const struct action *action);
/* Notes "`what`: `path` (rule)", or a denial if `what` is null. `path` defaults to the action. */
void report_flag(struct report *report, const struct action *action, const char *what,
                 const char *path);
/* Lists a helper or hook that would be folded away, because it did something that matters. */
void report_unfold(struct report *report, const struct action *action);

/* After report_finish_files(). */
void report_finish_task(struct report *report);
