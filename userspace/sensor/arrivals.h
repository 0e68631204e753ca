/*
 * Watches on cgroups, and tasks that join a session while they run. abi/watch.h has the terms. A
 * task is named by `folder`, a descriptor of its folder in /proc.
 */
#pragma once

#include "abi/control.h"
#include "base/text.h"
#include "sensor/sensor.h"

/* Where a task is. */
struct whereabouts {
    struct buf path; /* of its cgroup, from picket's root; empty for that root or outside it */
    unsigned depth;
    uint64_t cgroups[PK_WATCH_DEPTH_MAX + 1]; /* anchors by depth, from 1 */
    uint64_t namespace;                       /* the anchor of its pid namespace */
    uint64_t session;                         /* that it is a member of, or 0 */
    uint64_t lobby;                           /* of the watch whose pattern covers it, or 0 */
};

#define AUTO_WHEREABOUTS CLEANUP(whereabouts_free)

void whereabouts_free(struct whereabouts *where);
int sensor_locate(struct sensor *sensor, int folder, struct whereabouts *out);
/*
 * When its process started, in nanoseconds after boot; 0 if it is exiting. /proc/PID/stat has that
 * too, but a process can make a reader of that file wait.
 */
uint64_t sensor_birth(struct sensor *sensor, int folder);
/* The folder of a cgroup, by its path from picket's root. */
int sensor_open_cgroup(const char *path);

/* From now on the kernel stops newcomers for this process, and spares its cgroup and pid 1's. */
int sensor_attend(struct sensor *sensor, bool is_daemon, struct error *error);
void sensor_leave(struct sensor *sensor);
/* One of the cgroups that are spared, or null. */
const char *sensor_spared(const struct sensor *sensor, unsigned index);
/* Changes whenever a lobby has news. */
uint64_t sensor_arrivals(const struct sensor *sensor);
/* How many tasks found no room in a session since the last call. */
uint64_t sensor_take_missed(struct sensor *sensor);

/* Sends newcomers to the lobby in `slot`. Exceptions start with '!', and come first. */
int sensor_watch_add(struct sensor *sensor, uint32_t slot, const struct strings *patterns,
                     struct error *error);
bool sensor_watch_exists(const struct sensor *sensor, uint64_t lobby);
void sensor_watch_remove(struct sensor *sensor, uint64_t lobby);

/* Sends newcomers to the session in `slot`; with `spared`, keeps them out of that lobby. */
int sensor_bind(struct sensor *sensor, uint64_t anchor, uint32_t slot, bool spared,
                struct error *error);
/* The session that takes an anchor's newcomers, or 0. */
uint64_t sensor_bound(const struct sensor *sensor, uint64_t anchor);
void sensor_unbind(struct sensor *sensor, uint64_t anchor, uint64_t session);

/* `slot` and `uid` are for PK_GATHER_TREE. */
void sensor_gather(struct sensor *sensor, enum pk_gathering what, uint32_t slot, uid_t uid);
/*
 * `flags` are enum pk_join_flag. Gives -EEXIST for a member of that session, whose program is then
 * taken from its first thread; -EBUSY for one of another; -ENOENT if it does not belong.
 */
int sensor_join(struct sensor *sensor, int folder, uint32_t slot, unsigned flags);
/* These two act on a lobby's members that came by an anchor. One that forks may leave a child. */
void sensor_move(struct sensor *sensor, uint32_t lobby_slot, uint64_t anchor, uint32_t slot);
void sensor_release(struct sensor *sensor, uint32_t lobby_slot, uint64_t anchor);

struct running_program {
    struct text args;
    const char *script; /* as it was spelled, or null */
    int script_file;    /* or -1 */
    bool is_agent;
};

/* Settles a member's program and role, and sends a record of them. */
int sensor_describe(struct sensor *sensor, int folder, uint32_t slot,
                    const struct running_program *program);
/* Wakes a member that the kernel has stopped. */
int sensor_resume(struct sensor *sensor, int folder);
