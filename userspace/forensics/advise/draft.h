/* A policy that extends the session's, built up one change at a time to allow an event. */
#pragma once

#include "base/strings.h"
#include "forensics/advise/reeval.h"

/* How much a change allows, from the narrowest to the widest. */
enum scope {
    SCOPE_LIST,    /* an entry in dns.allow or egress.allow */
    SCOPE_PAIR,    /* this program on this target */
    SCOPE_TARGET,  /* any program on this target */
    SCOPE_PROGRAM, /* this program on all that the rule guards */
    SCOPE_RULE,
};

struct draft {
    const struct event_context *context;
    char *program; /* null if an exception cannot name it */
    struct strings aliases;
    struct buf rules, lists, summary;
};

/* Adds a change that lifts `rule`. Returns false if this event cannot have one of that scope. */
bool draft_propose(struct draft *draft, const struct rule *rule, enum scope scope);
/* Replaces the contents of `out` with the draft's YAML. */
void draft_write(const struct draft *draft, struct buf *out);
/* Returns null if the draft is not a valid policy. */
struct policy *draft_load(const struct draft *draft);
void draft_free(struct draft *draft);

/* Returns the event as if it had touched the file by `name`. */
static inline struct event event_under_name(const struct event *event, const char *name)
{
    struct event renamed = *event;

    renamed.target = text_of(name);
    renamed.second = text_of(NULL);
    return renamed;
}
