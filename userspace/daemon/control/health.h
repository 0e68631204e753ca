/* The collector's health, as `picket status`, the metrics and the heartbeat show it. */
#pragma once

#include "daemon/sessions/request.h"

/* Each id that a problem can have, then null. */
extern const char *const problem_ids[];

/* Something that is wrong now. */
struct problem {
    const char *id;
    char *text;
};

struct health {
    struct problem *problems; /* with none, the collector is healthy */
    size_t problem_count;
    unsigned kinds;            /* of the problems, in bits by their places in problem_ids */
    const char *not_enforcing; /* why, or null */
    bool applied;              /* `policy apply` has displaced the configured policy */
    uint64_t lost;             /* before they were stored, and by the sink that lost most */
    struct journal_stats journal;
    struct sink_status sinks[SINKS_MAX];
};

#define AUTO_HEALTH CLEANUP(health_free)

/* The problems are those that the sender of `request` may know of; with null, all. */
struct health health_assess(const struct request *request);
void health_free(struct health *health);
/* Makes a heartbeat event. */
void health_announce(void);
