#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define WIPE "\r\033[K"

bool progress_due(struct progress *progress)
{
    uint64_t now;

    if (progress->calls++ % 64 || progress->due == UINT64_MAX)
        return false;
    now = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (!progress->due)
        progress->due = isatty(STDERR_FILENO) ? now + 500 * NS_PER_MS : UINT64_MAX;
    if (now < progress->due)
        return false;
    progress->due = now + 200 * NS_PER_MS;
    return true;
}

void progress_show(struct progress *progress, const char *doing, uint64_t done, uint64_t total)
{
    if (total)
        fprintf(stderr, WIPE "picket: %s, %.0f%%", doing,
                done < total ? 100.0 * (double)done / (double)total : 100.0);
    else
        fprintf(stderr, WIPE "picket: %s, %" PRIu64 " MB", doing, done / 1000000);
    progress->shown = true;
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        fputs(WIPE, stderr);
    progress->shown = false;
}
