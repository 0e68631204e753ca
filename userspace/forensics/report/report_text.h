/* The report for a terminal. */
#pragma once

#include "forensics/report/report.h"

/* Without `all`, long lists are folded and long commands cut. */
void report_write_text(struct buf *out, const struct report *report, bool all);
