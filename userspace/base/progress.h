/* One line on a terminal's standard error, for work that takes more than a moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one is valid, and has not begun. */
struct progress {
    uint64_t due;
    unsigned calls;
    bool shown;
};

/* Whether to call progress_show() now. It is cheap enough for every item. */
bool progress_due(struct progress *progress);
/* Without a `total`, it shows `done` as bytes. */
void progress_show(struct progress *progress, const char *doing, uint64_t done, uint64_t total);
/* Wipes the line, before other output and at the end. */
void progress_clear(struct progress *progress);
