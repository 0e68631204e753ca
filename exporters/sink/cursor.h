/* A sink's place in the journal, kept in STATE/cursors/NAME. */
#pragma once

#include "journal/journal.h"

struct cursor {
    int fd; /* -1 for a sink that keeps none */
    uint8_t journal[JOURNAL_ID_SIZE];
};

/*
 * Sets `position` to the stored place. A new cursor stands at the journal's end. One that is
 * damaged, or that belongs to another journal, stands at the start.
 */
int cursor_open(struct cursor *cursor, const struct journal_view *view, const char *name,
                struct journal_position *position, struct error *error);
/* Writes in place, so it works on a full disk. */
int cursor_save(const struct cursor *cursor, const struct journal_position *position);
/*
 * If cursors/NAME is gone from the working folder, makes it again, with the journal's start in it.
 * Another thread may call cursor_save() at the same time.
 */
int cursor_restore(const struct cursor *cursor, const char *name, struct error *error);
