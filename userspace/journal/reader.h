/* Reads the events of a journal or a bundle, from any thread or process, while it is written. */
#pragma once

#include "journal/scanner.h"

struct journal_reader;

/* A zeroed filter takes every event. Parts that cannot match are skipped without decoding. */
struct journal_filter {
    uint64_t session;  /* it and the sessions below it */
    uint64_t from, to; /* nanoseconds since 1970, both included */
    uint32_t types;    /* bits, by enum event_type */
    uint8_t severity;  /* the least */
};

/* `path` is a state folder, its journal folder, or a bundle. `filter` may be null. */
int journal_reader_open(const char *path, const struct journal_filter *filter,
                        struct journal_reader **out, struct error *error);
void journal_reader_close(struct journal_reader *reader);
DEFINE_CLEANUP(struct journal_reader *, journal_reader_close)

/*
 * Returns 1 and an event that lasts until the next call, or 0 at the current end; a later call
 * finds what was written since. -EBADMSG names a damaged or missing part, and the next call
 * continues after it.
 */
int journal_read(struct journal_reader *reader, const struct event **event, struct error *error);

bool journal_filter_takes(const struct journal_filter *filter, const struct event *event);
/* Whether the part may have an event that the filter takes, going by its entry alone. */
bool filter_wants_part(const struct journal_filter *filter, const struct scanner *scanner,
                       uint32_t part);
/* Whether the part has its session's start event, or a loss event that replaces it. */
bool part_begins_session(struct scanner *scanner, uint32_t part);

/* Makes journal_read() report its progress. Null turns that off. */
void journal_reader_show_progress(struct journal_reader *reader, struct progress *progress);

/*
 * Finds the outermost session that started last. If retention has left no start event, it finds the
 * one with the latest event. If there is none, `*session` is 0.
 */
int journal_last_session(const char *path, uint64_t *session, struct error *error);
