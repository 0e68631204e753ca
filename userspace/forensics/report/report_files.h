/* The report's files: what became of each path, where it lies, and whether it is housekeeping. */
#pragma once

#include "forensics/report/report.h"

void report_add_file(struct report *report, const struct action *action);
/* Marks what folds away, in the sections and the steps, and sorts the rest first. */
void report_finish_files(struct report *report);
/* The row of a path that the session changed, or null. */
struct row *report_find_file(const struct report *report, const char *path);
/* The words for a file's marks, each NUL-terminated. */
void report_changes(struct buf *out, uint32_t marks);
/* For a row that is marked MARK_FOLDED. */
enum folded report_why_folded(const struct row *row);
