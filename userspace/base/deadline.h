/* Milliseconds on a clock that never steps, for time limits. */
#pragma once

#include "base/clock.h"

static inline uint64_t clock_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}
