/* A sink's place in the journal, kept in STATE/cursors/NAME. */
#pragma once

#include "journal/scanner.h"
#include "journal/watch.h"

struct cursor {
    int fd; /* -1 for a sink that keeps none */
    uint8_t journal[JOURNAL_ID_SIZE];
    struct journal_position position;
};

/* A new cursor stands at the journal's end; one that is damaged or of another journal, at 0. */
int cursor_open(struct cursor *cursor, const struct journal_view *view, const char *name,
                struct error *error);
/*
 * Makes its file again if that is gone, at the journal's start until the next save. Unlike the
 * rest, it is for the writer's thread.
 */
int cursor_restore(const struct cursor *cursor, const char *name, struct error *error);
/* In place, which needs no free room. */
int cursor_save(struct cursor *cursor, const struct journal_position *position);
/*
 * Puts the scanner at the cursor. If a power cut took the journal back behind it, both go back to
 * the start of that segment: better twice than never.
 */
void cursor_seek(struct cursor *cursor, struct scanner *scanner);
