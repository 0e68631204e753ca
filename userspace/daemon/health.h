/* The collector's health. `status`, the metrics, the heartbeat and a run's summary all show this.
 */
#pragma once

#include "daemon/collector.h"

struct request;

/* Something that is wrong now. */
struct problem {
    const char *id;
    char *text;
};

struct health {
    struct problem *problems; /* with none, the collector is healthy */
    size_t problem_count;
    const char *not_enforcing; /* why, or null */
    bool applied;              /* `policy apply` has displaced the configured policy */
    uint64_t lost;             /* before they were stored, and by the sink that lost most */
    struct journal_stats journal;
    struct sink_status sinks[SINKS_MAX];
};

#define AUTO_HEALTH CLEANUP(health_free)
#define PROBLEM_JOURNAL "journal_failing"

/* The problems are those that the sender of `request` may know of; with null, all. */
struct health health_assess(const struct collector *collector, const struct request *request);
void health_free(struct health *health);
/* The text of the first problem with this id, or null. */
const char *health_problem(const struct health *health, const char *id);
/* Visits each id that a problem can have. */
void health_each_id(const struct health *health, void (*visit)(const char *, bool, void *),
                    void *context);

/* Keeps the latest message of each grave status, for `picket status`. `status` is a literal. */
void health_note_incident(struct collector *collector, const char *status, const char *message);
void health_forget_incidents(struct collector *collector);
