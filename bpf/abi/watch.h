/*
 * Watches on cgroups. A watch has a session of its own, its lobby, which every newcomer joins in
 * the kernel. The collector then gives the newcomer's cgroup a session, and binds the cgroup to it.
 */
#pragma once

#include "abi/types.h"

#define PK_WATCH_PATTERNS_MAX 128
#define PK_WATCH_PATTERN_MAX 496 /* bytes, with the NUL */
#define PK_WATCH_DEPTH_MAX 16    /* cgroups deeper than this count as their ancestor here */
#define PK_BINDINGS_MAX 8192

/* The first patterns name cgroups that no watch applies to, without those below them. */
enum {
    PK_SPARED_INIT,
    PK_SPARED_DAEMON,
    PK_SPARED_COLLECTOR, /* one that is no daemon */
    PK_SPARED_COUNT,
};

/* Those of one watch are adjacent, with its exceptions first. */
struct pk_watch_pattern {
    __u64 lobby; /* 0 in a free entry */
    __u32 slot;
    __u32 excepts;
    char text[PK_WATCH_PATTERN_MAX]; /* "/a/b-*.scope", from the root of picket's cgroups */
};
PK_ASSERT_SIZE(struct pk_watch_pattern, 512);

/* What a lobby does with a newcomer while there is no collector. */
enum pk_lobby {
    PK_LOBBY_NONE, /* an ordinary session */
    PK_LOBBY_CONFINE,
    PK_LOBBY_WAIT,
    PK_LOBBY_IGNORE,
};

/* An anchor is a cgroup's id, or this and the start time of a pid namespace's first process. */
#define PK_ANCHOR_NAMESPACE (1ULL << 63)

/* Where the outsiders that come to an anchor go. */
struct pk_binding {
    __u64 session;
    __u32 slot;
    __u32 spared; /* `session` is a lobby, which has chosen to leave them alone */
};

/* Why the kernel stopped a member of a lobby, for the collector to look at it. */
enum pk_halt {
    PK_HALT_NONE,
    PK_HALT_EXEC, /* that exec is yet to be recorded */
    PK_HALT_MOVE,
};

/* While the collector enrols running tasks one by one, the kernel enrols what they fork. */
enum pk_gathering {
    PK_GATHER_NONE,
    PK_GATHER_TREE,
    PK_GATHER_CGROUPS,
};

struct pk_watching {
    __u64 root;      /* the id of the cgroup that is the root to picket */
    __u64 collector; /* its first thread, while it looks after lobbies */
    __u64 arrivals;  /* goes up when a task is stopped, or joins a lobby */
    __u64 missed;    /* tasks that should have joined, and found no room */
    __u32 root_level;
    __u32 end; /* no pattern has this index or a later one; 0 until the first watch */
    __u32 gathering;
    __u32 gather_slot; /* for a tree */
    __u32 gather_uid;  /* likewise: whose tasks, or -1 for anyone's */
    __u32 unused;
    char name[256]; /* the answer to PK_REQUEST_CGROUP */
    struct pk_watch_pattern patterns[PK_WATCH_PATTERNS_MAX];
};
