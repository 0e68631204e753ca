/*
 * Reads the lines of a file or pipe: plain, zstd or gzip; UTF-8 or UTF-16, with or without a byte
 * order mark; ended by LF, CRLF or CR.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define LINE_BYTES_MAX (16 << 20)

struct lines;

struct line {
    struct text text; /* without space at either end, and never empty */
    uint64_t number;
    bool ended; /* false for a last line with no newline */
};

enum lines_flag {
    LINES_FOLLOW = 1 << 0, /* keep an unfinished line back, and follow the path through rotation */
    LINES_REWIND = 1 << 1, /* keep a copy of a pipe's data, for logs_rewind() */
};

/* "-" is standard input. */
int lines_open(const char *path, unsigned flags, struct lines **out, struct error *error);
void lines_close(struct lines *lines);
DEFINE_CLEANUP(struct lines *, lines_close)

/*
 * Returns 1 and a line that lasts until the next call, or 0 at the end. With LINES_FOLLOW, a file's
 * end is -EAGAIN.
 */
int lines_next(struct lines *lines, struct line *line, struct error *error);

/* The lines of one or more OCSF logs, such as a rotated set. The oldest file is read first. */
struct logs;

/* `flags` are enum lines_flag. Only the newest file is followed. */
int logs_open(char *const *paths, size_t count, unsigned flags, struct logs **out,
              struct error *error);
void logs_close(struct logs *logs);
DEFINE_CLEANUP(struct logs *, logs_close)

/* As lines_next(). */
int logs_next(struct logs *logs, struct line *line, struct error *error);
int logs_rewind(struct logs *logs, struct error *error);
/* Bytes that have been read, and in all. A pipe adds nothing to the total. */
void logs_progress(const struct logs *logs, uint64_t *done, uint64_t *total);
/* The name of the file that the last line came from. */
const char *logs_name(const struct logs *logs);
/* The name of the first file whose compressed data ended within a frame, or null. */
const char *logs_torn(const struct logs *logs, uint64_t *last_line);

/* Returns a new file with no name, in $TMPDIR or /tmp. */
int spool_open(struct error *error);
