/* From a word of `picket allow`, or a denial, to the grant that lifts it. */
#pragma once

#include "daemon/session.h"

struct draft {
    struct collector *collector;
    struct session *session; /* whose policies say what is denied */
    struct grant *grant;     /* `by` is set; its keys and `lifts` are filled in */
    struct error *error;
    struct buf lifts;
};

/* For a preset, a rule's id, an absolute path, @NAME or a host. -ENODATA: nothing denies it. */
int draft_word(struct draft *draft, const char *word);
int draft_event(struct draft *draft, const struct event *event);
