/* Evaluates recorded events against a candidate policy, with the kernel's own verdict code. */
#pragma once

#include "base/table.h"
#include "event/event.h"
#include "policy/eval/dns_client.h"
#include "policy/eval/evaluator.h"

/* Why the record is not enough to evaluate an event. */
enum unknown {
    UNKNOWN_NONE,
    UNKNOWN_CUT_PATH,
    UNKNOWN_PROGRAM,
    UNKNOWN_OWN_SERVER,
    UNKNOWN_OTHER_NAME,
    UNKNOWN_COUNT,
};

struct reeval_result {
    bool denied;
    const struct rule *rule; /* the candidate's, or null */
    enum unknown unknown;
};

/* What the kernel would keep for one session. */
struct reeval_session {
    const struct compiled_policy *compiled;
    struct evaluator *evaluator;
    struct pk_dns_state *dns;
    struct table visited;
    bool exposed;
    char policy_hash[65]; /* of the session's own policy as recorded, or empty */
};

struct reeval {
    const struct policy *policy;
    struct table settings; /* by user and home */
    struct table sessions; /* by id */
    struct dns_client *dns;
    uint64_t sparse; /* sessions that recorded violations only */
};

/*
 * Brings the state of the event's session up to date, and returns it; or null if the policy cannot
 * be compiled. `home` may be empty, and counts only for a session's first event.
 */
struct reeval_session *reeval_session(struct reeval *reeval, const struct event *event,
                                      struct text home, struct error *error);
void reeval_free(struct reeval *reeval);

/* The verdict in enforce mode. A session's events must come in order. */
struct reeval_result reeval_event(struct reeval *reeval, struct reeval_session *session,
                                  const struct event *event);

/* Returns the policy's rule with the id that the event names, or null. */
const struct rule *recorded_rule(const struct policy *policy, const struct event *event);
/* Returns the path that program exceptions match, for free(); or null if it is unknown. */
char *program_path(const struct event_process *process);
/* Whether the egress rules apply to this connect. */
bool connect_leaves_host(const struct event *event);

/* An event, with the policy and home that it was evaluated under. */
struct event_context {
    const struct policy *policy;
    const struct event *event;
    const char *home; /* or null */
};

/*
 * Evaluates one event alone, and sets `*rule` to the rule that denies it, or null. A policy that
 * cannot be compiled counts as one that denies.
 */
bool reeval_denies(const struct event_context *context, const struct policy *policy,
                   const struct event *event, const struct rule **rule);

static inline bool rule_has_operation(const struct rule *rule, enum pk_operation operation)
{
    return rule->operations & 1U << operation;
}
