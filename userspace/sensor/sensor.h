/*
 * The kernel side of one state folder: an engine's programs, maps and rings. They are pinned, so
 * they outlive the process. The caller holds the state folder's lock, and uses one thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/record.h"
#include "abi/session.h"
#include "base/user.h"
#include "policy/policy.h"

enum engine {
    ENGINE_AUTO,
    ENGINE_LSM,
    ENGINE_COMPAT,
};

struct sensor;

struct sensor_options {
    const char *state; /* an absolute path */
    enum engine engine;
    size_t ring_bytes; /* of the activity ring; 0 for the default */
    uint32_t scale;    /* see abi/limits.h; 0 for 1. Adopted tables keep their sizes */
    bool transient;    /* pin nothing: it all goes with sensor_close() */
};

struct sensor_info {
    enum engine engine;
    bool adopted;       /* the state was already in the kernel */
    char fallback[512]; /* why `auto` did not get lsm, with the fix; or empty */
    char unproved[512]; /* why the adopted programs could not be put to the proof; or empty */
    char *pins;         /* the folder of pins */
    uint32_t scale;     /* the one in force */
    uint64_t seed[2];   /* for policy_compile() */
};

/* A protection that is missing. */
struct gap {
    const char *id;
    const char *text;
};

const char *engine_name(enum engine engine);
int engine_from_name(const char *name, enum engine *out);

/*
 * Loads an engine or adopts the pinned one, and proves a denial on a decoy. The error names the
 * fix. Call it before starting threads: it forks.
 */
int sensor_open(const struct sensor_options *options, struct sensor **out, struct error *error);
/* Leaves the kernel enforcing. */
void sensor_close(struct sensor *sensor);
/* Removes all that a state folder has in the kernel, of any version. Gives 1 if there was some. */
int sensor_unload(const char *state, struct error *error);
/* Of any ABI version. */
bool sensor_holds_sessions(const char *state);
const struct sensor_info *sensor_info(const struct sensor *sensor);
/* What the engine cannot hold on this host; ends with a null id. */
const struct gap *sensor_gaps(const struct sensor *sensor);

/* The compat responder's main(): the program calls it when argv[1] is SENSOR_RESPONDER_COMMAND. */
#define SENSOR_RESPONDER_COMMAND "__responder"
int sensor_responder_main(int argc, char **argv);

/* Policies ------------------------------------------------------------------------------------ */

/* Gives a slot, or a negative errno. The image must outlive the slot. */
int sensor_policy_add(struct sensor *sensor, const struct image *image, struct error *error);
/* After a restart: takes over `slot`. -ESTALE if it holds another image; it then stays in force. */
int sensor_policy_adopt(struct sensor *sensor, uint32_t slot, const struct image *image);
/* Carries the labels of files that were moved or linked over to a policy's replacement. */
int sensor_policy_inherit(struct sensor *sensor, uint32_t slot, uint32_t old_slot,
                          struct error *error);
/* Whether a new session should get a slot of its own, and not share this one. */
bool sensor_policy_is_worn(struct sensor *sensor, uint32_t slot);
void sensor_policy_remove(struct sensor *sensor, uint32_t slot);
/* Removes every slot that was neither added nor adopted, and that no session uses. */
void sensor_policy_sweep(struct sensor *sensor);

struct guard_request {
    const struct user *user;
    int root;              /* the session's root folder; copied */
    const char *search[3]; /* as in struct scan_request */
};

struct guard_report {
    struct strings masks; /* compat: sockets for the launcher to cover with masks_apply() */
    struct strings gaps;  /* what this scan could not cover, a sentence each */
};

/* Labels what the policy names on disk, and keeps doing so as that changes. Once a session. */
int sensor_policy_guard(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                        struct guard_report *report, struct error *error);
/* Whether a policy with no sessions has only the labels of one scan, and so may be worth keeping.
 */
bool sensor_policy_may_rest(struct sensor *sensor, uint32_t slot);
/* Whether it is, besides, just what a new slot would be after sensor_policy_guard(). */
bool sensor_policy_is_fresh(struct sensor *sensor, uint32_t slot,
                            const struct guard_request *request);
void guard_report_free(struct guard_report *report);
/* Makes an open file one of picket's own for the policy's sessions. */
int sensor_policy_guard_log(struct sensor *sensor, uint32_t slot, int fd, struct error *error);

/* Sessions ------------------------------------------------------------------------------------ */

struct sensor_peer {
    uint32_t pid;
    uint64_t session; /* 0 for an outsider */
    uint32_t slot;
};

/* Who made this connection, by task and not by pid. -ESRCH if it has exited. */
int sensor_peer(struct sensor *sensor, int socket, struct sensor_peer *out);

/*
 * Makes the process that connected `socket` the first member of a new session, and shields its
 * parent, the launcher. It must have one thread. The caller fills in id, uid, layers, layer_count,
 * inherited_layers and record; `root` is the process's root folder, for its resolv.conf.
 * If the process is a member already, that session becomes the parent. Gives the slot.
 */
int sensor_session_start(struct sensor *sensor, const struct pk_session *session, int socket,
                         int root, struct error *error);
/* The same for a session that has no member yet. The caller also fills in lobby and net_namespace.
 */
int sensor_session_open(struct sensor *sensor, const struct pk_session *session, int root,
                        struct error *error);
/* Whether it has no task, and from now on will get none. */
bool sensor_session_close(struct sensor *sensor, uint32_t slot);
/* The live entry, for any slot below PK_SESSIONS_MAX. Use atomic operations on it. */
struct pk_session *sensor_session(struct sensor *sensor, uint32_t slot);
/* Replaces one layer at once. */
void sensor_session_set_layer(struct sensor *sensor, uint32_t slot, unsigned index, uint32_t layer);
/* Frees the slot of a session that has no tasks, no child sessions and no records left. */
void sensor_session_end(struct sensor *sensor, uint32_t slot);
/* Calls `visit` for every task of every session, exited ones too. */
int sensor_members(struct sensor *sensor, void (*visit)(const struct pk_member *, void *),
                   void *context);

/* Records ------------------------------------------------------------------------------------- */

/*
 * Readable while the ring holds records. Each alert wakes a waiter; activity does so only with the
 * first record into an empty ring, and at each eighth of the ring that fills.
 */
int sensor_ring_fd(const struct sensor *sensor, enum pk_ring ring);
/* Whether a ring is so full that its room should be given back without delay. */
bool sensor_is_filling(const struct sensor *sensor);

/*
 * Visits up to `limit` records past those already visited, alerts first, and gives their number.
 * They stay valid, and in the ring, until sensor_commit().
 *
 * A record is numbered after its room is reserved. So when a session's numbers have a hole, the
 * missing record is in a ring already, and another call finds it.
 */
size_t sensor_read(struct sensor *sensor, size_t limit,
                   void (*visit)(const struct pk_record *, void *), void *context);
/* Gives the room of the visited records back to the kernel. Call it once they are stored. */
void sensor_commit(struct sensor *sensor);

/* Destroys the socket of a record with PK_FLAG_DESTROY. */
int sensor_destroy_socket(struct sensor *sensor, const struct pk_record *record);

enum sensor_trouble {
    SENSOR_RESPONDER_DIED = 1 << 0, /* freeze the sessions, then call sensor_recover() */
    SENSOR_SCAN_FAILED = 1 << 1,    /* something may have gone unguarded: announce it */
    SENSOR_LABELS_FULL = 1 << 2,    /* sessions may be denied more than their rules say: likewise */
    SENSOR_RUNS_SKIPPED = 1 << 3,
    SENSOR_TASKS_LOST = 1 << 4,
    SENSOR_ATTEMPTS_FAILED = 1 << 5, /* the program that records attempts is not attached */
    SENSOR_KILL_FAILED = 1 << 6,     /* the collector finds this one itself */
};

/* Readable when sensor_maintain() has work. Call that each time, and once a second besides. */
int sensor_fd(const struct sensor *sensor);
/* Labels what has changed on disk. Gives enum sensor_trouble bits, explained in `error`. */
unsigned sensor_maintain(struct sensor *sensor, struct error *error);
/* Starts a new responder and marks everything again. */
int sensor_recover(struct sensor *sensor, struct error *error);
