/* A session, as the collector keeps it. */
#pragma once

#include "daemon/grants.h"
#include "daemon/layer.h"
#include "event/names.h"

enum phase {
    PHASE_RUNNING,
    PHASE_DRAINING, /* its last member has exited, and its last records are being stored */
    PHASE_STOPPING, /* its stop event is */
    PHASE_STOPPED,  /* it waits for its log and its launcher */
};

enum frozen {
    FROZEN_NOT,
    FROZEN_BY_OWNER, /* or by the loss of the responder: its owner may thaw it */
    FROZEN_BY_ROOT,
};

/* The file or pipe of `run --log`. */
struct run_log {
    struct sink *sink;
    int file;           /* the log, if it is a regular file; else -1 */
    uint64_t wanted_at; /* what was stored by this time is being waited for */
    uint64_t delivered; /* as last seen */
    uint64_t progress_at;
    char *trouble; /* why it is incomplete, or null */
};

struct session {
    uint64_t id;
    char name[SESSION_ID_SIZE];
    struct buf saved;     /* what was settled at its start, as a message */
    struct message facts; /* a view of that */
    struct user user;
    uid_t caller;
    int root;

    struct session *parent;
    unsigned children;
    unsigned inherited, layer_count;
    struct layer layers[PK_LAYERS_MAX]; /* the inherited ones are empty: see session_layer() */

    uint32_t slot;
    struct pk_session *live;
    bool in_kernel; /* false if a reboot or an unload ended it: `live` is then a stand-in */
    struct detect_session *detect;
    struct run_log log;
    struct grants grants; /* of an outermost session */

    enum phase phase;
    enum frozen frozen;
    bool frozen_by_fault; /* nobody asked for that: the responder died */
    uint8_t stale_layers; /* bits: the policies that could not be scanned again at adoption */
    bool pinned;          /* root applied its policy, so its user may not replace that */
    bool killed;
    bool is_watching; /* a lobby that takes newcomers, and so does not end when it is empty */
    bool unsaved;
    bool unscanned; /* adopted, and its policies are yet to be compiled and scanned again */

    struct client *launcher;
    uint64_t launcher_due; /* after adoption: until when it may come back */
    enum {
        FINISH_NONE,
        FINISH_FLUSHING,
        FINISH_LOGGING
    } finish;
    uint64_t notice_clock, notices_dropped;
};

/* session.c */
struct session *session_new(const struct message *facts, struct session *parent);
/* Puts it in the collector's list, and opens it in detect. */
void session_register(struct collector *collector, struct session *session, bool adopted);
/* Frees its memory and descriptors; the kernel's state and its file stay. */
void session_free(struct collector *collector, struct session *session);
struct session *session_find(const struct collector *collector, uint64_t id);
const struct layer *session_layer(const struct session *session, unsigned index);
/* The last layer: the one that the session chose, if it chose any. */
const struct layer *session_policy(const struct session *session);
const char *session_mode_name(const struct session *session);
const char *session_agent(const struct session *session);
/* Its own, or that of the nearest session above it. */
struct workload session_workload(const struct session *session);
enum origin session_origin(const struct session *session);
const char *session_origin_name(const struct session *session);
/* The cgroup or namespace that it is bound to, or 0. */
uint64_t session_anchor(const struct session *session);
/* Whether it is the lobby of one container, which is a detail that no event tells of. */
bool session_is_silent(const struct session *session);
/* Whether `~` is everyone's home: it has processes of users who are not known beforehand. */
bool session_has_every_home(const struct session *session);
/* A lobby is of interest only while it has members, or must be thawed. */
bool session_is_shown(const struct session *session);
size_t sessions_shown(const struct collector *collector);
/* How many running sessions came of a lobby. */
size_t session_offspring(const struct collector *collector, const struct session *lobby);
uint64_t session_tasks(const struct session *session);
/* Whether `session` is `ancestor` or below it. */
bool session_is_under(const struct session *session, const struct session *ancestor);
/* Sends a line to its launcher, if it has one and is within its rate. */
void session_notice(struct collector *collector, struct session *session, const char *line);
/* The same at any rate, and even over a full-screen program: for when that cannot go on. */
void session_interrupt(struct collector *collector, struct session *session, const char *line);
/* Says that it is frozen, and which command thaws it. For free(). */
char *session_frozen_sentence(const struct collector *collector, const struct session *session);
/* A number for the device and inode, or 0. It never waits for a filesystem. */
uint64_t file_identity(int fd, mode_t *mode);

/* adopt.c: takes over the sessions that an earlier collector left. */
void adopt_sessions(struct collector *collector);
/* Works on `unscanned` sessions for about this long. The kernel holds them meanwhile. */
void adopt_layers(struct collector *collector, unsigned ms);
/* Does so now for one session and those above it. */
void adopt_layers_of(struct collector *collector, struct session *session);

/* lifecycle.c */
/* Takes each session as far towards its end as it can go. */
void sessions_advance(struct collector *collector);
/* Its launcher's command has ended. */
void session_finish(struct collector *collector, struct session *session);
/* Stores all that has happened in every session, before the collector stops. */
void sessions_flush(struct collector *collector);

/* runlog.c. run_log_note() adds to the facts of a session that is about to be made. */
void run_log_note(struct buf *facts, int fd);
/* Takes `*fd` over if it succeeds. */
int run_log_start(struct collector *collector, struct session *session, int *fd,
                  struct error *error);
/* After adoption: opens a regular file again by its path. */
void run_log_resume(struct collector *collector, struct session *session);
/* Starts waiting for all that is stored now. */
void run_log_want(struct run_log *log);
/* Whether that wait is over. If it did not end well, `trouble` says why. */
bool run_log_settled(struct collector *collector, struct session *session);
void run_log_close(struct run_log *log, unsigned wait_ms);

/* restrain.c. Each acts on the sessions below too. */
int session_freeze(struct collector *collector, struct session *session, uid_t by,
                   struct error *error);
int session_thaw(struct collector *collector, struct session *session, uid_t by,
                 struct error *error);
int session_kill(struct collector *collector, struct session *session, uid_t by,
                 struct error *error);
/* Kills what is left of killed sessions, and doomed tasks. */
void restrain_survivors(struct collector *collector);
/* Runs sensor_maintain(), and acts on its troubles. */
void restrain_on_trouble(struct collector *collector);
