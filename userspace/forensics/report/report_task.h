/* Puts each event in its step of the task, and decides which commands and steps fold away. */
#pragma once

#include "forensics/report/report.h"

/* The deed lasts until the next call. */
struct deed report_place(struct report *report, const struct event *event);

void report_note_command(struct report *report, const struct deed *deed);
/* A connection, a listening socket or a look-up. */
void report_note_reach(struct report *report, const struct deed *deed);
/* A denial, a denial that was not enforced, or an alert. */
void report_note_verdict(struct report *report, const struct deed *deed);
/* Notes "`what`: `target` (rule)". With no target, the event's action takes its place. */
void report_flag(struct report *report, const struct deed *deed, const char *what,
                 struct text target);
/* Lists a helper or a hook after all, since it did something that matters. */
void report_reveal(struct report *report, const struct deed *deed);

/* After report_finish_files(). */
void report_finish_task(struct report *report);
