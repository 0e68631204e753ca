/* A least-privilege policy from recorded sessions. */
#pragma once

#include "base/strings.h"
#include "forensics/advise/reeval.h"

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

struct learn {
    struct strings allow; /* the rules of --allow */
    struct observation **observations;
    size_t count;
    struct table index;
    struct table tunnels; /* the id of the rule that flagged a domain, by the domain's key */
    struct strings session_ids, policies; /* the first few of each */
    char *agent;
    uint64_t lost; /* events */
    /* The default profile scores every name again, in case the sessions' policy did not. */
    struct policy *reference;
    struct reeval reeval;
};

/* `allow` is null, or a comma-separated list of rules whose denials are learned anyway. */
int learn_new(const char *allow, struct learn **out, struct error *error);
void learn_free(struct learn *learn);
DEFINE_CLEANUP(struct learn *, learn_free)

int learn_add(struct learn *learn, const struct event *event, struct error *error);

const struct observation *learn_find(const struct learn *learn, enum observed_kind kind,
                                     const char *text);
/* Returns the rule that flagged `name`, or a domain above it, as a tunnel; or else null. */
const char *learn_tunnel_rule(const struct learn *learn, const char *name);
