/* Computes every verdict. Of the guards that cover an access, the strictest wins. */
#pragma once

#include "abi/record.h"
#include "abi/session.h"
#include "logic/grant.h"
#include "logic/match.h"

struct pk_question {
    struct pk_subject subject;
    __u8 access;
    __u8 audit;          /* the current layer is in audit mode */
    __u8 layer;          /* the index of the current layer */
    __u8 own_server;     /* the socket is served from inside the session */
    __u8 lift_only;      /* a grant for the whole rule does not count */
    __u64 grants;        /* as in struct pk_session */
    struct pk_lift lift; /* valid only if `grants` is nonzero */
};

/* Zero this before the first policy is evaluated. Later policies can only make it stricter. */
struct pk_verdict {
    __u64 rule;
    __u32 rank;  /* 0 while nothing has matched */
    __u16 flags; /* enum pk_record_flag */
    __u8 outcome;
    __u8 layer;
    __u8 rule_flags;
    __u8 exposes; /* a matching rule marks the file as a secret, and does not except this reader */
    __u16 grant;  /* a grant that lifted some rule, or 0 */
    __u8 locks;   /* PK_RULE_ROOT_GRANTS and PK_RULE_NO_GRANTS, from all the rules that deny */
};

PK_FUNCTION int pk_program_excepted(pk_policy policy, const struct pk_subject *subject, __u64 rule)
{
    for (int i = 0; subject && i < PK_PROGRAMS_MAX && subject->programs[i]; i++) {
        if (pk_find_index(policy, pk_key(PK_KEY_PROGRAM, subject->programs[i], rule)))
            return 1;
    }
    return 0;
}

PK_INLINE __u8 pk_outcome_of(__u8 action, __u8 audit)
{
    if (action == PK_ACTION_DENY)
        return audit ? PK_WOULD_DENY : PK_DENIED;
    return action == PK_ACTION_ALERT ? PK_ALERTED : PK_RECORDED;
}

/* An access that a grant allows is recorded, and ranks above one that is excepted. */
#define PK_RANK_GRANTED ((PK_EXCEPTED + 1U) << 16 | 1U << 9)

/* Returns the number of the grant that lifts this guard's denial, or 0. */
PK_INLINE int pk_guard_granted(const struct pk_guard *guard, const struct pk_question *question)
{
    if (!question->grants)
        return 0;
    int number = pk_lift_covers(&question->lift, guard->access & question->access, guard->flags);

    return number || question->lift_only
               ? number
               : pk_rule_granted(question->grants, guard->rule, guard->flags);
}

PK_FUNCTION int pk_evaluate_guard(pk_policy policy, __u64 key, const struct pk_question *question,
                                  struct pk_verdict *verdict)
{
    const struct pk_entry *entry = pk_find(policy, key);

    if (!entry || !question || !verdict)
        return 0;
    const struct pk_guard *guard = &entry->guard;

    if (!(guard->access & question->access) ||
        (guard->flags & PK_RULE_OWN_SERVERS && question->own_server))
        return 0;
    bool excepted = guard->except_roles & question->subject.role ||
                    (guard->flags & PK_RULE_PROGRAMS &&
                     pk_program_excepted(policy, &question->subject, guard->rule));
    __u8 outcome = excepted ? PK_EXCEPTED : pk_outcome_of(guard->action, question->audit);
    bool quiet = guard->flags & PK_RULE_QUIET;
    bool secret = guard->flags & PK_RULE_SECRET;
    __u32 rank = (outcome + 1U) << 16 | !quiet << 8 | guard->severity;
    int grant = outcome >= PK_WOULD_DENY ? pk_guard_granted(guard, question) : 0;

    if (grant) {
        verdict->grant = grant;
        outcome = PK_RECORDED;
        rank = PK_RANK_GRANTED | secret << 8 | guard->severity;
    } else if (outcome == PK_DENIED) {
        verdict->locks |= guard->flags & (PK_RULE_ROOT_GRANTS | PK_RULE_NO_GRANTS);
    }
    if (secret && !excepted && guard->access & question->access & PK_ACCESS_READ)
        verdict->exposes = 1;
    /* Ties are broken by the rule's key, so that the order of rules never affects the verdict. */
    if (rank < verdict->rank || (rank == verdict->rank && guard->rule <= verdict->rule))
        return 0;
    verdict->rank = rank;
    verdict->rule = guard->rule;
    verdict->outcome = outcome;
    verdict->layer = question->layer;
    verdict->rule_flags = guard->flags;
    verdict->flags = (quiet && !grant ? PK_FLAG_QUIET : 0) | (secret ? PK_FLAG_SECRET : 0);
    return 0;
}

/* Denies because a limit left the matches unknown. A rule that already denies keeps the verdict. */
PK_INLINE void pk_deny_at_limit(const struct pk_question *question, struct pk_verdict *verdict)
{
    __u8 outcome = pk_outcome_of(PK_ACTION_DENY, question->audit);
    __u32 rank = (outcome + 1U) << 16;

    if (rank > verdict->rank)
        *verdict = (struct pk_verdict){
            .rank = rank, .outcome = outcome, .flags = PK_FLAG_BOUND, .layer = question->layer};
}

/* Merges match->guards into the verdict. If the policy has been unloaded, the access is denied. */
PK_FUNCTION int pk_decide(const struct pk_match *match, const struct pk_question *question,
                          struct pk_verdict *verdict)
{
    if (!match || !question || !verdict)
        return 0;
    for (__u32 i = 0; i < PK_SET_MAX && i < match->guards.count; i++)
        pk_evaluate_guard(match->policy, match->guards.keys[i], question, verdict);
    if (match->guards.overflowed || !pk_header_of(match->policy))
        pk_deny_at_limit(question, verdict);
    return 0;
}

PK_FUNCTION int pk_decide_operation(struct pk_match *match, __u32 operation,
                                    struct pk_question *question, struct pk_verdict *verdict)
{
    if (!match || !question)
        return 0;
    pk_match_open(match, match->policy);
    pk_match_start(match, pk_key(PK_KEY_OPERATION, operation, 0));
    pk_match_collect(match);
    question->access = PK_ACCESS_PERFORM;
    return pk_decide(match, question, verdict);
}
