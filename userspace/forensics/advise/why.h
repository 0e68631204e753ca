/* One event explained: its rule, its ancestry, and the change that would allow it. */
#pragma once

#include "forensics/advise/remedy.h"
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
    bool damaged; /* a part of the source could not be read */
    char *tool;   /* what the hook said of the event's tool call, or null */
    char *layers; /* the session's policies at that time, as the record lists them */
    size_t layers_size;

    struct policy *policy;   /* null if it cannot be loaded */
    const struct rule *rule; /* null if the event has none, or the policy lacks it */
    const char *setting;     /* the key that brought the rule into play, or null */
    struct place setting_place;
    const char *state; /* the state folder, for the command that lifts a denial; or null */
    bool has_remedy;
    struct remedy remedy;
    struct strings cautions;
};

/* `id` is null for the last denial. Without options->session, that is the last of any session. */
int why_find(const struct source_options *options, const char *id, struct why *out,
             struct error *error);

/* Where the policy to explain an event by comes from. */
struct why_policies {
    const char *file; /* null for the one that the event names */
    /* For a file that cannot be read: gives the policy as the daemon of `state` has it, or null. */
    struct policy *(*fetch)(const char *state, const char *name);
    const char *state;
};

int why_judge(struct why *why, const struct why_policies *policies, struct error *error);
void why_free(struct why *why);

void why_write_text(struct buf *out, const struct why *why);
/* One object, with no newline. */
void why_write_json(struct buf *out, const struct why *why);
