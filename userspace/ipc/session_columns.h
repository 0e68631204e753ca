/* The columns of `picket sessions`, which the collector and the command both fill. */
#pragma once

#include <inttypes.h>

#define SESSIONS_HEADING                                                                           \
    "SESSION         USER       STATE   TASKS DENIED  MODE     POLICY         STARTED (UTC)     "  \
    "COMMAND\n"
/* The time is as time_format() returns it. */
#define SESSIONS_ROW "%-14s  %-10s %-7s %5" PRIu64 " %6s  %-7s  %-14.64s %-16.16s  %s"

enum {
    LISTED_COMMAND_BYTES = 2048,
    SHOWN_COMMAND_BYTES = 120,
};
