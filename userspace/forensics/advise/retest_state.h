/* What retest.c gathers and retest_write.c shows. */
#pragma once

#include "forensics/advise/retest.h"
#include "forensics/advise/retest_judge.h"

#define CHANGES_MAX 10000 /* distinct ones that are kept, of each kind */

/* Events that differ only in their process and time. */
struct change {
    char *rule, *program, *action; /* escaped */
    uint64_t count;
    uint64_t session, sequence; /* of the first */
};

struct changes {
    struct change **items;
    size_t count;
    struct table index;
    uint64_t events, unlisted;
};

struct doubted {
    const struct rule *rule; /* or null for any */
    enum doubt doubt;
    uint64_t events;
};

struct retest {
    struct rejudge rejudge;
    struct table sessions;
    uint64_t events, lost;
    uint64_t sparse;   /* sessions recorded at the level `violations` */
    uint64_t compat;   /* sessions on that engine */
    uint64_t homeless; /* sessions whose start is not in the record */
    struct changes denied, allowed;
    struct doubted *doubts;
    size_t doubt_count;
};
