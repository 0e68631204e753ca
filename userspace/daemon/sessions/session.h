/* A session, as the collector keeps it, and the list of sessions. */
#pragma once

#include "daemon/core/client.h"
#include "daemon/core/collector.h"
#include "daemon/sessions/grants.h"
#include "daemon/sessions/layer.h"
#include "daemon/sessions/run_log.h"
#include "daemon/sessions/spec.h"
#include "event/names.h"

enum phase {
    PHASE_RUNNING,
    PHASE_DRAINING, /* its last member has exited, and its last records are being stored */
    PHASE_STOPPING, /* its stop event is being stored */
    PHASE_STOPPED,  /* it waits for its log and its launcher */
};

enum frozen {
    FROZEN_NOT,
    FROZEN_BY_OWNER, /* or by the loss of the responder: its owner may thaw it */
    FROZEN_BY_ROOT,
};

struct session {
    struct session *next;
    uint64_t id;
    char name[SESSION_ID_SIZE];
    struct session_spec spec;
    struct user user; /* has only its ids until session_look_up_user() has succeeded */
    struct user_query *user_query;

    struct session *parent;
    unsigned children;
    unsigned inherited, layer_count;
    struct layer layers[PK_LAYERS_MAX]; /* the inherited ones are empty: see session_layer() */

    int root;
    uint32_t slot;
    struct pk_session *live;
    struct ingest_session *ingest;
    struct run_log log;
    struct grants grants; /* of an outermost session */

    enum phase phase;
    enum frozen frozen;
    bool frozen_by_fault; /* nobody asked for the freeze: the responder died */
    uint8_t stale_layers; /* bits: the policies that could not be scanned again at adoption */
    uint8_t unscanned;    /* bits: the adopted policies that are yet to be compiled and scanned */
    bool pinned;          /* root applied its policy, so its user may not replace that */
    bool in_kernel;       /* false if a reboot or an unload ended it: `live` is then a stand-in */
    bool killed;
    bool is_watching; /* a holding session that takes new tasks, and so does not end when empty */
    bool unsaved;
    bool user_known;

    struct client *launcher;
    uint64_t launcher_due; /* after adoption: until when it may come back */
    enum {
        FINISH_NONE,
        FINISH_FLUSHING,
        FINISH_LOGGING
    } finish;
    uint64_t notice_clock, notices_dropped;
};

/* Takes over what `spec` owns. The session is a draft until session_register(). */
struct session *session_new(struct session_spec *spec, struct session *parent);
/* Has a worker fill in `user`, and returns WAITING meanwhile. */
int session_look_up_user(struct session *session, struct waiter *waiter, struct error *error);
/* The same for start-up, where it blocks. Its failure is that of each later look-up too. */
void session_wait_for_user(struct session *session);
/* Puts it in the list, and opens it in detect. */
void session_register(struct session *session, bool adopted);
/* Frees its memory and descriptors; the kernel's state and its file stay. */
void session_free(struct session *session);

/* The list is oldest first, so a parent comes before its children. */
struct session *session_first(void);
size_t session_count(void);
struct session *session_find(uint64_t id);
size_t sessions_shown(void);
/* Counts the running sessions that came of a watch. */
size_t sessions_of_watch(const struct session *holding);

const struct layer *session_layer(const struct session *session, unsigned index);
/* The last layer: the one that the session chose, if it chose any. */
const struct layer *session_policy(const struct session *session);
const char *session_mode_name(const struct session *session);
const char *session_agent(const struct session *session);
/* Returns its own workload, or that of the nearest session above it. */
struct workload session_workload(const struct session *session);
const char *session_origin_name(const struct session *session);
/* Whether it is the holding session of one container, which has no events of its own. */
bool session_is_silent(const struct session *session);
/* Whether `~` stands for every home, because the users of its processes are not known ahead. */
bool session_has_every_home(const struct session *session);
/* A holding session is shown only while it has members, or is frozen. */
bool session_is_shown(const struct session *session);
uint64_t session_tasks(const struct session *session);
struct session *session_outermost_of(struct session *session);
/* Whether `session` is `ancestor` or below it. */
bool session_is_under(const struct session *session, const struct session *ancestor);

/* Sends a line to its launcher, if it has one and is within its rate. */
void session_notice(struct session *session, const char *line);
/* Sends it whatever the rate, to be shown even over a full-screen program. */
void session_interrupt(struct session *session, const char *line);
/* Returns a sentence, for free(), that says that it is frozen and which command thaws it. */
char *session_frozen_sentence(const struct session *session);

/* Returns a number for the device and inode, or 0. It never waits for a filesystem. */
uint64_t file_identity(int fd, mode_t *mode);
