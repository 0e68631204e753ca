/*
 * Where a query gets its events: the state folder, a bundle, an OCSF log or a Kafka topic. It
 * streams, drops duplicates, shows progress on a terminal, and says on standard error what it had
 * to skip. Each session's events come in order, or it fails. A user who may not read the state
 * folder gets their own sessions through its daemon.
 */
#pragma once

#include "base/error.h"
#include "base/paths.h"
#include "base/strings.h"
#include "event/event.h"

struct source;

/* As they were typed. */
struct source_options {
    const char *state; /* null is the default folder */
    const char *bundle;
    struct strings logs;
    const char *kafka, *topic, *kafka_config;
    const char *session; /* an id or "last", with the sessions below it; null takes all */
    const char *from, *to;
    uint32_t types;   /* bits, by enum event_type; 0 takes all */
    bool follow;      /* wait for more at the end */
    bool once;        /* there will be no source_rewind(), so a pipe need not be copied */
    bool any_order;   /* take a log whose events are out of order */
    bool checkpoints; /* return a log's or topic's checkpoints whatever the filter says */
    bool direct;      /* the journal's own files are needed, so the daemon is not asked */
    bool quiet;       /* no progress, as when the output goes to the terminal too */
};

#define SOURCE_STATE_HELP                                                                          \
    "read this state folder (default $" STATE_VARIABLE ", or " DEFAULT_STATE ")"

/* Rows for a table of struct cli_option. */
// clang-format off
#define SOURCE_PLACE_OPTIONS(o) \
    {"state", "DIR", SOURCE_STATE_HELP, &(o).state}, \
    {"bundle", "FILE", "read a bundle from 'picket export'", &(o).bundle}, \
    {"log", "FILE", "read an OCSF log, also compressed; - is standard input; repeatable", \
     NULL, NULL, &(o).logs}, \
    {"kafka", "BROKERS", "read from Kafka", &(o).kafka}, \
    {"topic", "NAME", "the Kafka topic", &(o).topic}, \
    {"kafka-config", "FILE", "librdkafka properties, NAME=VALUE a line", &(o).kafka_config}
#define SOURCE_OPTIONS(o) \
    SOURCE_PLACE_OPTIONS(o), \
    {"session", "ID", "one session and those below it; 'last' is the latest", &(o).session}
#define SOURCE_TIME_OPTIONS(o) \
    {"from", "TIME", "start here: 2026-03-01T14:00:00Z, 14:00, or 15m ago", &(o).from}, \
    {"to", "TIME", "end here", &(o).to}
// clang-format on

/* The faults met so far, from which a report says whether it is complete. */
struct source_notes {
    const char *name;    /* the path or topic */
    uint64_t damaged;    /* lines, messages or blocks that could not be read */
    uint64_t duplicates; /* dropped */
    bool torn;           /* the last line was cut off */
    struct error first;  /* where the first damage is */
};

int source_open(const struct source_options *options, struct source **out, struct error *error);
void source_close(struct source *source);
DEFINE_CLEANUP(struct source *, source_close)

/*
 * Returns 1 and an event that lasts until the next call (see event_copy()), or 0 at the end. A
 * session that was asked for and is not in the record is an error.
 */
int source_next(struct source *source, const struct event **event, struct error *error);
/* Starts again, for a second pass. */
int source_rewind(struct source *source, struct error *error);

/* The session that was asked for, with "last" resolved, or 0. */
uint64_t source_session(const struct source *source);
const struct source_notes *source_notes(const struct source *source);
/* Appends where the last event stood, as "events.jsonl, line 12". */
void source_place(const struct source *source, struct buf *out);
/* The path of the journal or bundle that it reads; null for a log, a topic or the daemon. */
const char *source_journal(const struct source *source);
/* Whether it skips other sessions and times unread, so that a narrow query is cheap. */
bool source_has_index(const struct source *source);
