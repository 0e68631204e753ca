/* What the collector provides to ingest. */
#pragma once

#include <time.h>

#include "abi/session.h"
#include "event/event.h"

/* No callback may open or free a session, or call ingest_poll(). */
struct ingest_host {
    void *context;
    /* sensor_read() and sensor_members(). */
    size_t (*read)(void *context, size_t limit, void (*visit)(const struct pk_record *, void *),
                   void *argument);
    int (*members)(void *context, void (*visit)(const struct pk_member *, void *), void *argument);

    /* Takes a session's next event. `owner` is from its struct ingest_session_spec. */
    void (*event)(void *context, void *owner, const struct event *event);
    /* Takes a line for a launcher: escaped, with no "picket: " or newline. Parents get it too. */
    void (*notice)(void *context, void *owner, const char *line);
    /*
     * Takes a record that the collector must act on, as soon as it is read: PK_EMPTY,
     * PK_TASK_LIMIT, or any with PK_FLAG_DESTROY. After a crash the same record may come again.
     */
    void (*act)(void *context, void *owner, const struct pk_record *record);

    const char *state_option;           /* for describe_lift(); may be null */
    const char *proc;                   /* null for /proc */
    uint64_t (*clock)(clockid_t clock); /* null for clock_ns() */
};
