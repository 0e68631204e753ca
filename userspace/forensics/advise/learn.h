/* A least-privilege policy from recorded sessions. */
#pragma once

#include "base/strings.h"
#include "event/event.h"
#include "policy/policy.h"

enum observed_kind {
    OBSERVED_NAME,
    OBSERVED_DESTINATION,
    OBSERVED_EXCEPTION, /* of a program, to a rule */
};

/* Something that the sessions needed, or tried. */
struct observation {
    enum observed_kind kind;
    char *text;    /* as a policy has it; for an exception the program's path, or empty */
    char *host;    /* the name that it depends on, or null */
    char *rule;    /* that denied it, or null */
    char *example; /* for an exception, what was denied */
    struct strings programs;
    bool more_programs;
    bool contacted; /* a name that a connection was made to */
    bool alerted;
    bool portless;
};

struct learned {
    struct strings allow; /* the rules of --allow */
    struct observation **observations;
    size_t count, session_count;
    struct strings session_ids, policies; /* the first few of each */
    char *agent;
    uint64_t lost;   /* events */
    uint64_t sparse; /* sessions that recorded violations only */
};

struct learn;

/* `allow` is null, or a comma-separated list of rules whose denials are learned anyway. */
int learn_new(const char *allow, struct learn **out, struct error *error);
void learn_free(struct learn *learn);
DEFINE_CLEANUP(struct learn *, learn_free)

int learn_add(struct learn *learn, const struct event *event, struct error *error);

/* Sorts the observations by kind, rule and text, and returns them. They belong to `learn`. */
const struct learned *learn_result(struct learn *learn);
const struct observation *learn_find(const struct learn *learn, enum observed_kind kind,
                                     const char *text);
/* Returns the rule that flagged `name`, or a domain above it, as a tunnel; or else null. */
const char *learn_tunnel_rule(const struct learn *learn, const char *name);
