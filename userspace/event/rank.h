/* Ranks events. When space runs out, those of a lower rank are dropped first. */
#pragma once

#include "event/event.h"

enum event_rank {
    RANK_ROUTINE,
    RANK_CONTEXT, /* picket's own account of sessions and losses, and the use of a grant */
    RANK_DENIAL,  /* and alerts; quiet ones too */
    RANK_FINDING,
};

/*
 * Returns the highest rank in a set of events, given a bit for each of their types and their
 * highest severity.
 */
static inline enum event_rank rank_of(uint32_t types, bool has_denial, uint8_t severity)
{
    if (types & 1U << EVENT_FINDING)
        return RANK_FINDING;
    if (has_denial)
        return RANK_DENIAL;
    return types & types_with(TRAIT_CONTEXT) || severity > 1 ? RANK_CONTEXT : RANK_ROUTINE;
}

static inline enum event_rank event_rank(const struct event *event)
{
    return rank_of(1U << event->type, event->outcome >= PK_ALERTED, event->severity);
}

/* Whether it must reach the sinks even while the disk is full. */
static inline bool event_is_essential(const struct event *event)
{
    return event_rank(event) > RANK_ROUTINE || type_has(event->type, TRAIT_ESSENTIAL);
}
