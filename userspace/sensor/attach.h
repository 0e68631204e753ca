/*
 * Watches on cgroups, and tasks that join a session while they run. abi/watch.h has the terms. A
 * task is named by `folder`, a descriptor of its folder in /proc.
 */
#pragma once

#include <sys/types.h>

#include "abi/control.h"
#include "base/strings.h"
#include "base/text.h"
#include "sensor/sensor.h"

/* A task's cgroup, pid namespace and session. */
struct task_location {
    struct buf path; /* of its cgroup, from picket's root; empty for that root or outside it */
    unsigned depth;
    uint64_t cgroups[PK_WATCH_DEPTH_MAX + 1]; /* anchors by depth, from 1 */
    uint64_t namespace;                       /* the anchor of its pid namespace */
    uint64_t session;                         /* that it is a member of, or 0 */
    uint64_t holding;                         /* the holding session of its watch, or 0 */
};

#define AUTO_TASK_LOCATION CLEANUP(task_location_free)

void task_location_free(struct task_location *where);
int sensor_locate(struct sensor *sensor, int folder, struct task_location *out);
/*
 * Returns when the task's process started, in nanoseconds after boot, or 0 if it is exiting.
 * /proc/PID/stat has that too, but a process can make a reader of that file wait.
 */
uint64_t sensor_start_time(struct sensor *sensor, int folder);
/* Opens the folder of a cgroup, by its path from picket's root. */
int sensor_open_cgroup(const char *path);

/*
 * From now on the kernel stops tasks that enter a watched cgroup, until this process resumes them.
 * This process's cgroup and that of pid 1 are exempt.
 */
int sensor_watching_begin(struct sensor *sensor, bool is_daemon, struct error *error);
void sensor_watching_end(struct sensor *sensor);
/* Returns the path of one of the exempt cgroups, or null. */
const char *sensor_exempt_cgroup(const struct sensor *sensor, unsigned index);
/* A counter that changes whenever a holding session has pending tasks to look at. */
uint64_t sensor_join_count(const struct sensor *sensor);
/* How many tasks found no room in a session since the last call. */
uint64_t sensor_take_missed(struct sensor *sensor);

/*
 * Sends tasks that enter a matching cgroup to the holding session in `slot`. Exceptions start with
 * '!', and come first.
 */
int sensor_watch_add(struct sensor *sensor, uint32_t slot, const struct strings *patterns,
                     struct error *error);
bool sensor_watch_exists(const struct sensor *sensor, uint64_t holding);
void sensor_watch_remove(struct sensor *sensor, uint64_t holding);

/* Sends an anchor's new tasks to the session in `slot`, or with `exempt` keeps them out of it. */
int sensor_bind(struct sensor *sensor, uint64_t anchor, uint32_t slot, bool exempt,
                struct error *error);
/* Returns the session that takes an anchor's new tasks, or 0. */
uint64_t sensor_bound(const struct sensor *sensor, uint64_t anchor);
void sensor_unbind(struct sensor *sensor, uint64_t anchor, uint64_t session);

/* `slot` and `uid` are for PK_GATHER_TREE. */
void sensor_gather(struct sensor *sensor, enum pk_gathering what, uint32_t slot, uid_t uid);
/*
 * Puts a task in a session. `flags` are enum pk_join_flag. Returns -EEXIST if it is a member of
 * that session already, and then takes its program from its first thread. Returns -EBUSY if it is a
 * member of another, and -ENOENT if it does not belong in this one.
 */
int sensor_join(struct sensor *sensor, int folder, uint32_t slot, unsigned flags);
/*
 * These two act on the members of a holding session that came by `anchor`. If one forks meanwhile,
 * its child may be left behind.
 */
void sensor_move(struct sensor *sensor, uint32_t holding_slot, uint64_t anchor, uint32_t slot);
void sensor_release(struct sensor *sensor, uint32_t holding_slot, uint64_t anchor);

struct running_program {
    struct text args;
    const char *script; /* as it was spelled, or null */
    int script_file;    /* or -1 */
    bool is_agent;
};

/* Determines a member's program and role, and sends a record of them. */
int sensor_describe(struct sensor *sensor, int folder, uint32_t slot,
                    const struct running_program *program);
/* Wakes a member that the kernel has stopped. */
int sensor_resume(struct sensor *sensor, int folder);
