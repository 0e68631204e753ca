/*
 * The stage between the kernel's rings and the journal. It orders records, turns them into events,
 * and raises findings and notices. One thread uses it, in this loop:
 *
 *     struct detect_batch batch = detect_poll(detect);    calls host.event, in order
 *     write the journal block;
 *     detect_stored(detect);
 *     if (batch.commit) sensor_commit(sensor);
 *     wait for the rings, at most detect_timeout(detect) ms;
 *
 * Several polls may share one block, as long as none of them is `pressing`.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "abi/session.h"
#include "event/event.h"
#include "policy/policy.h"

struct detect;
struct detect_session;

/* What the collector provides. No callback may open or free a session, or call detect_poll(). */
struct detect_host {
    void *context;
    /* sensor_read() and sensor_members(). */
    size_t (*read)(void *context, size_t limit, void (*visit)(const struct pk_record *, void *),
                   void *argument);
    int (*members)(void *context, void (*visit)(const struct pk_member *, void *), void *argument);

    /* The next event of its session. `owner` is the session's, from struct detect_session_spec. */
    void (*event)(void *context, void *owner, const struct event *event);
    /* In its place, for one with the session, process and parent of the last; or null. */
    void (*event_alike)(void *context, void *owner, const struct event *event);
    /* A line for a launcher: escaped, with no "picket: " or newline. Parent sessions get it too. */
    void (*notice)(void *context, void *owner, const char *line);
    /*
     * A record that the collector must act on, as soon as it is read: PK_EMPTY, PK_TASK_LIMIT,
     * or any with PK_FLAG_DESTROY. One read before a crash may come again.
     */
    void (*act)(void *context, void *owner, const struct pk_record *record);

    const char *state_option;           /* for describe_lift(); may be null */
    const char *proc;                   /* null for /proc */
    uint64_t (*clock)(clockid_t clock); /* null for clock_ns() */
};

struct detect *detect_new(const struct detect_host *host);
/* Frees its sessions too. */
void detect_free(struct detect *detect);

struct detect_batch {
    size_t events; /* handed on by this call */
    bool pressing; /* some are more than plain activity, or a flush waits for them */
    bool commit;   /* false while records wait, in the ring, for one with a lower number */
};

/* Reads all that the rings hold, and hands on every event whose turn has come. */
struct detect_batch detect_poll(struct detect *detect);
/* Says that the events handed on so far are stored: their losses now count as announced. */
void detect_stored(struct detect *detect);
/* Milliseconds until detect_poll() has work even if the rings stay empty: 0 to 1,000. */
int detect_timeout(const struct detect *detect);

/* Sessions ------------------------------------------------------------------------------------ */

struct detect_session_spec {
    void *owner;
    const struct event_session *session; /* copied */
    struct pk_session *live;             /* sensor_session(); null for the collector's own */
    struct detect_session *parent;       /* or null */
    /* As in `live`, then nulls. What events need of them is copied. */
    const struct policy *layers[PK_LAYERS_MAX];
    bool adopted; /* it ran before this collector did: see detect_session_replay() */
};

/* Call it before the next detect_poll() after sensor_session_start(). */
struct detect_session *detect_session_open(struct detect *detect,
                                           const struct detect_session_spec *spec);
/*
 * After a restart, and before the first detect_poll(): shows the session each of its stored events,
 * in order. It regains its processes, findings and counters, and skips the records already stored.
 */
void detect_session_replay(struct detect_session *session, const struct event *event);
/* Call it right after sensor_session_set_layer(). Queued records keep the policy that judged them.
 */
void detect_session_set_layer(struct detect_session *session, unsigned index,
                              const struct policy *policy);

/*
 * Numbers a copy of an event made in user space; a later detect_poll() hands it on in its turn. It
 * fills in session and sequence, and time, severity and policy where they are zero.
 */
void detect_emit(struct detect_session *session, const struct event *event);
/* Announces a runtime of container/opaque.h, once; null is none. An exec of one does so unasked. */
void detect_opaque(struct detect_session *session, const char *runtime);

/*
 * Asks for all that has happened so far: queued records and events, losses, and the latest count
 * of each finding. To end a session: flush, wait, emit the stop event, flush, wait, free.
 */
void detect_session_flush(struct detect_session *session);
/* Whether detect_poll() has handed on all that the last flush asked for. */
bool detect_session_flushed(const struct detect_session *session);
void detect_session_free(struct detect_session *session);

/* The last denial, in it or below it, that the user was shown; or null. Valid until the next poll.
 */
const struct event *detect_last_denial(const struct detect_session *session);

/* Counters ------------------------------------------------------------------------------------ */

/* The causes beyond those in enum pk_loss. */
#define DETECT_LOSS_COLLECTOR PK_LOSS_COUNT     /* numbered, and gone with it or malformed */
#define DETECT_LOSS_JOURNAL (PK_LOSS_COUNT + 1) /* handed on, and not stored */
#define DETECT_LOSS_COUNT (PK_LOSS_COUNT + 2)

const char *detect_loss_name(unsigned cause);

struct detect_counters {
    uint64_t events, commands, files_changed, connects, dns_queries, tool_calls;
    uint64_t denied, would_deny, alerted; /* without those of quiet rules */
    uint64_t secrets_read, findings;
    uint64_t lapses; /* see event_is_lapse() */
    uint64_t lost[DETECT_LOSS_COUNT];
};

/* For all causes. */
uint64_t detect_lost(const struct detect_counters *counters);
/* Counts events that the journal could not store. `session` may be null. A callback may call it. */
void detect_count_unstored(struct detect *detect, struct detect_session *session, uint64_t count);

/* Of a session and those below it. */
const struct detect_counters *detect_session_counters(const struct detect_session *session);
/* Of all sessions since this collector started. */
const struct detect_counters *detect_counters(const struct detect *detect);
/* Appends the summary that closes a run: escaped lines, each with its newline and no "picket: ". */
void detect_session_summary(const struct detect_session *session, struct buf *out);

struct detect_verdicts {
    const char *rule;
    uint64_t outcomes[PK_DENIED + 1];
};

/* Visits each rule that has judged something. Past 4,096 rules, the rest count as "other". */
void detect_verdicts(const struct detect *detect,
                     void (*visit)(const struct detect_verdicts *, void *), void *context);

/* Tool calls ---------------------------------------------------------------------------------- */

#define DETECT_HOOK_MAX 16384 /* bytes of a request, and of a reply */

/*
 * Takes the request of `picket hook`, from the member `pid`, and appends the reply. Both are opaque
 * to the collector, which calls detect_poll() first so that the reply knows of the latest denial.
 * Gives -EINVAL for a malformed request and -EAGAIN past the session's rate.
 */
int detect_tool_call(struct detect_session *session, uint32_t pid, struct text request,
                     struct buf *reply);

/*
 * Appends the names, each NUL-terminated, of the variables that look as if they hold a secret: the
 * start event's list `secret_variables`. At most 64 names of 128 bytes.
 */
void detect_secret_variables(char *const *environment, struct buf *out);
