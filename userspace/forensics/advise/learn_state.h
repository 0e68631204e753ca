/* What learn.c gathers and learn_write.c shows. */
#pragma once

#include "forensics/advise/learn.h"
#include "forensics/advise/retest_judge.h"

#define LESSONS_MAX 100000
#define PROGRAMS_SHOWN 3

enum lesson_kind {
    LESSON_NAME,
    LESSON_DESTINATION,
    LESSON_EXCEPTION, /* of a program, to a rule */
};

/* Something that the sessions needed, or tried. */
struct lesson {
    enum lesson_kind kind;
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
    struct strings allow;
    struct lesson **lessons;
    size_t count;
    struct table index;
    struct table tunnels; /* domains: the rule that objected, by the domain's key */

    struct table sessions;
    struct strings session_ids, policies;
    char *agent;
    uint64_t lost, sparse;

    /* The default profile scores every name again, in case the sessions' policy did not. */
    struct policy *reference;
    struct rejudge rejudge;
};

const struct lesson *lesson_find(const struct learn *learn, enum lesson_kind kind,
                                 const char *text);
/* The rule that took `name`, or a domain above it, for a tunnel; or null. */
const char *tunnel_rule(const struct learn *learn, const char *name);
