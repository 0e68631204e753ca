/* One event explained: its rule, its ancestry, and the change that would allow it. */
#pragma once

#include "forensics/advise/suggestion.h"
#include "forensics/report/coverage.h"

struct ancestor {
    uint32_t pid;
    bool replaced; /* the same process as the one before, after an exec */
    char *command;
};

/* Zero is a valid empty one. */
struct why {
    struct event *event;
    struct coverage coverage;  /* of its session */
    struct ancestor *ancestry; /* the outermost first, down to the event's own program */
    size_t ancestor_count;
    bool ancestry_partial;
    bool damaged;      /* a part of the source could not be read */
    char *tool;        /* what the hook said of the event's tool call, or null */
    struct buf layers; /* the session's policies at that time, as the record lists them */

    struct policy *policy;   /* null if it cannot be loaded */
    const struct rule *rule; /* null if the event has none, or the policy lacks it */
    const char *setting;     /* the key that made the rule apply, or null */
    struct place setting_place;
    const char *state; /* the state folder that was asked for, or null; the caller sets it */
    bool has_suggestion;
    struct suggestion suggestion;
    struct strings notes;
};

/* If `id` is null it finds the last denial, in any session unless the options name one. */
int why_find(const struct source_options *options, const char *id, struct why *out,
             struct error *error);

/*
 * Finds the event's rule and a change that would allow it. `file` is a copy of the session's
 * policy, or null for the policy that the event names.
 */
int why_evaluate(struct why *why, const char *file, struct error *error);
void why_free(struct why *why);
