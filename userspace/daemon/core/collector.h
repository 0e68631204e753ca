/*
 * What the collector opens as it starts, and all its parts use. A process is at most one
 * collector, on one thread, so each part keeps its own state in its own source file.
 */
#pragma once

#include "base/deadline.h"
#include "base/loop.h"
#include "base/mem.h"
#include "daemon/config/config.h"
#include "ingest/ingest.h"
#include "ipc/state.h"

struct collector {
    bool is_daemon;
    const struct daemon_flags *flags;
    char *cwd; /* at the start, for the flags' paths */
    struct config config;
    struct state state;
    int lock;
    char *binary;
    char *state_option; /* " --state DIR" or "", for commands that messages suggest */
    struct event_session host;
    uint64_t started_at; /* clock_ms() */

    struct sensor *sensor;
    struct journal *journal;
    struct ingest *ingest;
    struct ingest_session *own; /* for the collector's events */

    uint64_t refused_requests;
    const char *stopping; /* the reason, once it is stopping */
};

extern struct collector collector;

/* sd_notify(3). Outside a service it does nothing. */

void systemd_open(void);
void systemd_notify(const char *state);
