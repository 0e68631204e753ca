/*
 * A sink follows the journal and sends its events on, each at least once. The sending is done by
 * the exporter, a process with no privilege whose code is in exporter/. This folder is the
 * collector's side. Call these functions from the thread that writes the journal.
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
    SINK_KIND_COUNT,
};

/* A librdkafka property. If `file` is set the value is a secret, which sink_start() reads there. */
struct kafka_property {
    const char *name, *value, *file;
};

struct kafka_options {
    const char *brokers, *topic;
    const struct kafka_property *properties;
    size_t property_count;
};

/* sink_start() copies everything. Zero selects each member's default. */
struct sink_options {
    enum sink_kind kind;
    /*
     * Names the cursor, STATE/cursors/NAME. A sink that has no cursor yet starts with the events
     * that are written after sink_start(). If the name is null, the sink keeps no cursor.
     */
    const char *name;
    const char *format; /* a name for encoder_find() */
    /* Losses and checkpoints pass these two filters. */
    uint8_t severity; /* the lowest that is sent */
    uint32_t types;   /* from sink_parse_class() */
    uint64_t session; /* if set, only this session and those below it are sent */
    int notify_fd;    /* an eventfd, raised when the sink catches up, fails or recovers */

    struct {
        const char *path;
        uint64_t rotate_bytes; /* by default the file is never rotated */
        unsigned keep;         /* how many rotated files are kept; 5 by default */
        bool compress;         /* with zstd */
    } file;
    struct {
        int fd;    /* the sink owns it once sink_start() has succeeded; open it with O_APPEND */
        uid_t uid; /* whose rights open the file again, to read its last byte */
    } descriptor;
    struct kafka_options kafka;
};

enum sink_state {
    SINK_CAUGHT_UP, /* all that was committed before this call has been delivered */
    SINK_BEHIND,
    SINK_FAILING, /* it keeps trying */
    SINK_FAILED,  /* it has given up, as when a pipe has no reader */
};

struct sink_status {
    enum sink_state state;
    uint64_t delivered;
    uint64_t lost;        /* events that retention or damage took first; each loss is announced */
    uint64_t backlog;     /* events in the journal that it has yet to pass */
    uint64_t backlog_age; /* nanoseconds since the oldest of them was written */
    struct error error;   /* for SINK_FAILING and SINK_FAILED */
};

/* Adds an OCSF class, by number ("1007") or by name ("process", "finding"), to `types`. */
int sink_parse_class(const char *name, uint32_t *types, struct error *error);

/*
 * The first sink starts the exporter. For a descriptor this returns at once. For any other kind it
 * waits until the exporter has accepted the options, so start those before serving anyone.
 */
int sink_start(struct journal *journal, const struct sink_options *options, struct sink **out,
               struct error *error);
/* Never blocks. */
void sink_status(struct sink *sink, struct sink_status *out);
/* A file sink opens its path again, as after logrotate. Other kinds ignore this. */
void sink_reopen(struct sink *sink);
/* If cursors/NAME is gone from the working folder, makes it again. */
int sink_restore_cursor(struct sink *sink, const char *name, struct error *error);
/*
 * Waits up to `wait_ms` for the sink to catch up, and frees it. With 0 it does not block, and a
 * write that is stuck is left to end by itself.
 */
void sink_stop(struct sink *sink, unsigned wait_ms);
