/* The task's steps, as a part of the report for a terminal. */
#pragma once

#include "forensics/report/report.h"

/* With `days`, times carry their day. */
void task_write_text(struct buf *out, const struct report *report, bool all, bool days);
/* The counts of what was folded away. */
void task_write_folded(struct buf *out, const struct report *report);
