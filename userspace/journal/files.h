/* The journal's files beside its segments, and what the writer does when any are gone. */
#pragma once

#include "journal/writer.h"

/* Takes the lock, loads the key, opens the store, and reports what has changed since last time. */
int files_open(struct journal *journal, const struct journal_options *options, struct error *error);
/* Puts back a key, a folder or a head that was removed under the writer. */
void files_restore(struct journal *journal);
