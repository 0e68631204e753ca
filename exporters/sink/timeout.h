#pragma once

#include "base/clock.h"

/* The absolute time that the timed waits of POSIX threads take. */
static inline struct timespec timespec_after(clockid_t clock, unsigned ms)
{
    uint64_t time = clock_ns(clock) + ms * NS_PER_MS;

    return (struct timespec){(time_t)(time / NS_PER_SECOND), (long)(time % NS_PER_SECOND)};
}
