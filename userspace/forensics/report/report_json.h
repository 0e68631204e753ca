/* The report as JSON, which the HTML page reads too. */
#pragma once

#include "forensics/report/report.h"

/* Appends one object, with no newline. */
void report_write_json(struct buf *out, const struct report *report, const char *source);
