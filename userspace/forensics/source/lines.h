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
    LINES_REWIND = 1 << 1, /* keep a copy of a pipe's data, for lines_rewind() */
};

/* "-" is standard input. */
int lines_open(const char *path, unsigned flags, struct lines **out, struct error *error);
/* Turns LINES_FOLLOW on. */
void lines_follow(struct lines *lines);
/* Its path, or "standard input". */
const char *lines_name(const struct lines *lines);
void lines_close(struct lines *lines);
DEFINE_CLEANUP(struct lines *, lines_close)

/*
 * Returns 1 and a line that lasts until the next call, or 0 at the end. With LINES_FOLLOW, a file's
 * end is -EAGAIN.
 */
int lines_next(struct lines *lines, struct line *line, struct error *error);
int lines_rewind(struct lines *lines, struct error *error);
/* Bytes of the file that have been read, and in all; 0 in all for a pipe. */
void lines_progress(const struct lines *lines, uint64_t *done, uint64_t *total);
/* Whether compressed data ended within a frame. */
bool lines_torn(const struct lines *lines);

/* Returns a new file with no name, in $TMPDIR or /tmp. */
int spool_open(struct error *error);
