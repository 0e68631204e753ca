/* The lines of one or more OCSF logs, such as a rotated set. The oldest file is read first. */
#pragma once

#include "forensics/source/lines.h"

struct logs;

/* `flags` are enum lines_flag. Only the newest file is followed. */
int logs_open(char *const *paths, size_t count, unsigned flags, struct logs **out,
              struct error *error);
void logs_close(struct logs *logs);
DEFINE_CLEANUP(struct logs *, logs_close)

/* As lines_next(). */
int logs_next(struct logs *logs, struct line *line, struct error *error);
int logs_rewind(struct logs *logs, struct error *error);
void logs_progress(const struct logs *logs, uint64_t *done, uint64_t *total);
/* The name of the file that the last line came from. */
const char *logs_name(const struct logs *logs);
/* The name of the first file whose compressed data ended within a frame, or null. */
const char *logs_torn(const struct logs *logs, uint64_t *last_line);
