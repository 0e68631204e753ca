/*
 * Watches on cgroups. Each watch has a holding session, which the kernel puts a task in as soon as
 * it enters a watched cgroup. The collector then creates a session for that cgroup, moves the task
 * there, and binds the cgroup to the new session.
 */
#pragma once

#include "abi/types.h"

#define PK_WATCH_PATTERNS_MAX 128
#define PK_WATCH_PATTERN_MAX 496 /* bytes, with the NUL */
#define PK_WATCH_DEPTH_MAX 16    /* a deeper cgroup counts as its ancestor at this depth */
#define PK_BINDINGS_MAX 8192

/* The first patterns name cgroups that no watch covers. Watches still cover their descendants. */
enum {
    PK_SPARED_INIT,
    PK_SPARED_DAEMON,
    PK_SPARED_COLLECTOR, /* a collector that is not the daemon */
    PK_SPARED_COUNT,
};

/* The patterns of one watch are adjacent, and its exceptions come first. */
struct pk_watch_pattern {
    __u64 holding; /* the id of the watch's holding session; 0 in a free entry */
    __u32 slot;
    __u32 excepts;
    char text[PK_WATCH_PATTERN_MAX]; /* such as "/a/b-*.scope", from picket's root cgroup */
};
PK_ASSERT_SIZE(struct pk_watch_pattern, 512);

/* What a holding session does with a new task while no collector is running. */
enum pk_holding {
    PK_HOLDING_NONE, /* this is an ordinary session */
    PK_HOLDING_CONFINE,
    PK_HOLDING_WAIT,
    PK_HOLDING_IGNORE,
};

/*
 * An anchor identifies what a task joins a session by. It is either a cgroup's id, or this bit plus
 * the start time of a pid namespace's init process.
 */
#define PK_ANCHOR_NAMESPACE (1ULL << 63)

/* The session that outsiders join when they enter the cgroup or pid namespace of an anchor. */
struct pk_binding {
    __u64 session;
    __u32 slot;
    /* `session` is a holding session, and its watch leaves this anchor's tasks alone. */
    __u32 spared;
};

/* Why the kernel stopped a task in a holding session until the collector has dealt with it. */
enum pk_stop_reason {
    PK_STOP_NONE,
    PK_STOP_EXEC, /* stopped at an exec, which has not been recorded yet */
    PK_STOP_MOVE,
};

/* While the collector enrols running tasks one by one, the kernel enrols their new children. */
enum pk_gathering {
    PK_GATHER_NONE,
    PK_GATHER_TREE,
    PK_GATHER_CGROUPS,
};

struct pk_watching {
    __u64 root;      /* the id of picket's root cgroup */
    __u64 collector; /* the collector's main thread, while it serves holding sessions */
    __u64 joins;     /* incremented when a task joins a holding session or is stopped in one */
    __u64 missed;    /* tasks that should have joined a session, but did not fit */
    __u32 root_level;
    __u32 end; /* one past the last pattern in use; 0 until the first watch */
    __u32 gathering;
    __u32 gather_slot; /* for PK_GATHER_TREE: the session to enrol children in */
    __u32 gather_uid;  /* for PK_GATHER_TREE: the user whose tasks to enrol, or -1 for any */
    __u32 unused;
    char name[256]; /* the cgroup name that PK_REQUEST_CGROUP returns */
    struct pk_watch_pattern patterns[PK_WATCH_PATTERNS_MAX];
};
