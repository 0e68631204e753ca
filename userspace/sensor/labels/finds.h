/* The collector's side of a scan: turns finds into labels, and on compat into marks and masks. */
#pragma once

#include <time.h>

#include "base/strings.h"
#include "sensor/labels/scan_job.h"

struct guard_report {
    struct strings masks;       /* compat: sockets for the launcher to cover with masks_apply() */
    struct strings gaps;        /* what the scan could not cover, a sentence each */
    struct resolvers resolvers; /* zero unless the request asked for them */
};

void guard_report_free(struct guard_report *report);

/* One policy's scan, of one root folder or of several in turn. */
struct finds {
    struct sensor *sensor;
    uint32_t slot;
    int root; /* that is being scanned */
    bool is_rescan;
    struct timespec started; /* its worker, by CLOCK_REALTIME_COARSE, as files' times are */

    struct guard_report report;
    bool ended; /* the worker has sent its last message */
    bool cut;   /* the scan did not reach all that the patterns name */
    bool added; /* it has stored a label, step or watch that was not there before */
    bool raced; /* it may have missed a change that nothing else will report */
    bool has_mark_gap, has_watch_gap;
};

/* Acts on one message of the worker. */
int finds_apply(struct finds *finds, const struct scan_message *message, struct error *error);
