/*
 * A sink is a thread that follows the journal and sends its events on, each at least once. It holds
 * one block at a time, and the writer never waits for it. Call these from the writer's thread.
 */
#pragma once

#include <sys/types.h>

#include "journal/journal.h"

struct sink;

enum sink_kind {
    SINK_FILE,
    SINK_STDOUT,
    SINK_DESCRIPTOR,
    SINK_KAFKA,
};

/* A librdkafka property. A secret is read from `file` instead of `value`. */
struct kafka_property {
    const char *name, *value, *file;
};

struct kafka_options {
    const char *brokers, *topic;
    const struct kafka_property *properties;
    size_t property_count;
};

/* Everything is copied. Zero is each member's default. */
struct sink_options {
    enum sink_kind kind;
    /*
     * Names the cursor, STATE/cursors/NAME. A sink that has none yet starts with the events that
     * are written after sink_start(). With a null name it keeps none.
     */
    const char *name;
    const char *format; /* "ocsf"; encoder.c has the others */
    uint8_t severity;   /* the least; losses and checkpoints always pass */
    uint32_t types;     /* from sink_parse_class(); likewise */
    uint64_t session;   /* only this one and those below it */
    int notify_fd;      /* an eventfd, raised when the sink catches up, fails or recovers */

    struct {
        const char *path;
        uint64_t rotate_bytes; /* never */
        unsigned keep;         /* rotated files: 5 */
        bool compress;         /* zstd */
    } file;
    struct {
        int fd;    /* the sink owns it once sink_start() has succeeded; open it with O_APPEND */
        uid_t uid; /* whose rights and quota the writes have */
    } descriptor;
    struct kafka_options kafka;
};

enum sink_state {
    SINK_CAUGHT_UP, /* all that was committed before this call has been delivered */
    SINK_BEHIND,
    SINK_FAILING, /* it keeps trying */
    SINK_FAILED,  /* for good, as when a pipe has no reader */
};

struct sink_status {
    enum sink_state state;
    uint64_t delivered;
    uint64_t lost;        /* retention or damage took them first; each gap is announced */
    uint64_t backlog;     /* events in the journal that it has yet to pass */
    uint64_t backlog_age; /* nanoseconds since the oldest of them was written */
    struct error error;   /* for SINK_FAILING and SINK_FAILED */
};

/* Adds an OCSF class, by number ("1007") or by name ("process", "finding"), to `types`. */
int sink_parse_class(const char *name, uint32_t *types, struct error *error);

int sink_start(struct journal *journal, const struct sink_options *options, struct sink **out,
               struct error *error);
/* Never blocks. */
void sink_status(struct sink *sink, struct sink_status *out);
/* A file sink opens its path again, as after logrotate. Others ignore it. */
void sink_reopen(struct sink *sink);
/* Makes cursors/NAME again, in the working folder, if it is gone. */
int sink_restore_cursor(struct sink *sink, const char *name, struct error *error);
/*
 * Gives the sink up to `wait_ms` to catch up, and frees it. With 0 it does not block: a thread that
 * is stuck in a write is left to end by itself.
 */
void sink_stop(struct sink *sink, unsigned wait_ms);
