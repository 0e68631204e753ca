/* How a reader in the writer's process learns of new blocks. */
#pragma once

#include "journal/format.h"
#include "journal/journal.h"

/* Its functions run in the writer's thread, and must not block. */
struct journal_watch {
    uint64_t session; /* only blocks with it or the sessions below it; or 0 */
    void (*written)(struct journal_watch *watch, const struct journal_position *at,
                    const struct journal_position *after);
    /* An essential event that could not be written at `end`. It is not kept. */
    void (*unstored)(struct journal_watch *watch, const struct event *event,
                     const struct journal_position *end);
};

void journal_watch(struct journal *journal, struct journal_watch *watch);
void journal_unwatch(struct journal *journal, struct journal_watch *watch);

/*
 * How many events retention has taken, at least, of those after the first `from`. A reader that has
 * its segment open can still read all of that one.
 */
uint64_t journal_events_gone(const struct journal *journal, uint64_t from, bool with_own_segment);

struct journal_view {
    const char *state;
    const uint8_t *id;
    const struct event_session *host;
    struct journal_position end;
};

struct journal_view journal_view(const struct journal *journal);
