/* From a word of `picket allow`, or a denial, to the grant that lifts it. */
#pragma once

#include "daemon/sessions/session.h"

struct draft {
    struct session *session; /* whose policies say what is denied */
    struct grant *grant;     /* `by` is set; its keys and `lifts` are filled in */
    struct waiter *waiter;
    struct error *error;
    struct buf lifts;
};

/*
 * Takes a preset, a rule's id, an absolute path, @NAME or a host. Returns -ENODATA if nothing
 * denies it. Both calls return WAITING while a worker looks for a path.
 */
int draft_word(struct draft *draft, const char *word);
int draft_event(struct draft *draft, const struct event *event);
