/*
 * What the collector and the exporter say to each other. Each sink has a socket of its own, with
 * the sink's worker at the exporter's end and its proxy at the collector's. The worker makes
 * requests, and the proxy answers them.
 *
 * No request carries a file name. The proxy derives each name from the sink's options, so an
 * exporter that has been taken over can reach only the files that the configuration implies.
 */
#pragma once

#include "base/pack.h"
#include "exporters/sink/sink.h"
#include "journal/format.h"

#define EXPORTER_COMMAND "__exporter"
#define KAFKA_KEYTAB "sasl.kerberos.keytab"

enum {
    /*
     * The control socket. The collector sends each sink's socket over it. The exporter sends a
     * heartbeat of one zero byte, or the reason why it cannot start.
     */
    EXPORTER_CONTROL_FD = 3,
    EXPORTER_HEARTBEAT_MS = 2000,
};

/* A comment names the members of the request that are used, and then the reply. */
enum request_kind {
    /* These have no reply. */
    TELL_STARTED = 1,
    TELL_REFUSED,   /* `number` is an errno and `error` the cause; the worker then ends */
    TELL_PROGRESS,  /* `report`, `error` */
    TELL_DURABLE,   /* `report.progress.position` may be stored in the cursor */
    TELL_LONG_LINE, /* `number` is 1 before a line that a pipe takes in parts, and 0 after it */

    ASK_SETUP,    /* a packed struct sink_setup */
    ASK_ORDER,    /* waits `number` ms for events or a reopen; a struct sink_order */
    ASK_PAUSE,    /* the same, for a reopen alone */
    ASK_UNSTORED, /* unstored event `number`, if it belongs before `report.progress.position` */
    ASK_SEGMENTS, /* the numbers of the journal's segments */
    ASK_SEGMENT,  /* a descriptor of segment `number`, for reading */

    ASK_OUTPUT,       /* a descriptor of the log file or the stream */
    ASK_READER,       /* a descriptor that reads the stream's file */
    ASK_LOG_MOVED,    /* 1 if the log's path no longer leads to the last ASK_OUTPUT, or else 0 */
    ASK_KEPT,         /* a descriptor of the copy that keeps the log's denials */
    ASK_ROTATION,     /* the log is rotated */
    ASK_KAFKA_FILE,   /* a descriptor with a copy of the file that Kafka property `number` names */
    ASK_KAFKA_KEYTAB, /* a descriptor with a copy of the Kerberos keytab */
};

/* What a sink has delivered. After the exporter's death, the next worker starts from here. */
struct sink_progress {
    struct journal_position position; /* the place of the first block that is not delivered */
    uint64_t lines;
    uint64_t lost;     /* events whose loss has been announced */
    uint64_t unstored; /* events that came from the collector, since the journal had no room */
};

struct sink_report {
    struct sink_progress progress;
    uint64_t state;       /* enum sink_state, from SINK_BEHIND on */
    uint64_t lost;        /* including the losses whose announcement is not yet delivered */
    uint64_t read;        /* the journal's events before the first that is neither read nor lost */
    uint64_t oldest_time; /* when the oldest undelivered block was written, or 0 if unknown */
};

struct sink_request {
    uint64_t kind; /* enum request_kind */
    uint64_t number;
    struct sink_report report;
    struct error error;
};

/* It is followed by `size` bytes: the answer, or the cause if `result` is a negative errno. */
struct sink_reply {
    int64_t result;
    uint64_t size;
};

struct sink_order {
    bool reopen;
    bool deliver; /* the members below are valid */
    bool resume;  /* `from` must be looked up, since the journal may no longer have that place */
    struct journal_position from, to;
    uint64_t unstored_end; /* how many unstored events the collector has taken in so far */
};

struct sink_setup {
    struct sink_options options; /* without its name and descriptors */
    const char *journal_path;    /* for messages */
    struct event_session host;
    struct sink_progress progress;
    bool mid_line; /* the last worker died after a part of a line */
};

void sink_setup_pack(struct buf *out, const struct sink_setup *setup);
/* The result borrows from `packed`, and is for sink_setup_free() even if this returns false. */
bool sink_setup_unpack(struct text packed, struct sink_setup *out);
void sink_setup_free(struct sink_setup *setup);

/* Returns the last value that the options give the property, or null. */
const char *kafka_property_value(const struct kafka_options *options, const char *name);
/* Whether the property names a file that librdkafka would open for TLS, as ASK_KAFKA_FILE needs. */
bool kafka_property_is_location(const struct kafka_property *property);
