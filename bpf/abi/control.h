/* What the collector shares with the programs besides sessions: settings, labels and requests. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"
#include "abi/watch.h"

/* The kernel's own view of an inode, which on btrfs and overlayfs differs from stat(2). */
struct pk_inode {
    __u64 number;
    __u32 device;
    __u32 generation;
};

struct pk_label_key {
    struct pk_inode inode;
    __u32 policy;
    __u32 is_step; /* inode.number is then the key of a link's step: see lib/step.h */
};
PK_ASSERT_SIZE(struct pk_label_key, 24);

/* A folder's nodes, or a file's guards and program nodes. Zeros are free places. */
struct pk_label {
    __u64 keys[PK_SET_MAX];
    __u64 scan; /* the last scan that found it, or 0 */
};
PK_ASSERT_SIZE(struct pk_label, 136);

#define PK_FILTER_WORDS 4096
#define PK_LOST_FILTER_WORDS 1024

struct pk_globals {
    __u64 seed[2];
    __u64 epoch;           /* goes up whenever a cached verdict could change */
    __u64 unsettled;       /* until this time a folder may be moving, so nothing is cached */
    __u64 labels_lost;     /* labels that could not be stored, and are yet to be announced */
    __u64 tasks_lost;      /* likewise, members' children that could not even be made strays */
    __u64 runs_missed;     /* runs that the kernel skipped, as last announced */
    __u64 learner;         /* a task that is opening an overlay file to label what is under it */
    __u64 mount_namespace; /* the first collector's, as the kernel numbers it */
    __s64 btrfs_birth;     /* from a btrfs inode to the nanoseconds of its creation, or 0 */
    __u32 pid_level;       /* how deep its pid namespace is */
    __u32 policy_end;      /* no policy has this slot or a later one */
    __u32 work_areas;
    __u32 learn_policy;
    __u64 scale; /* of the tables that limits.h says so of */
    struct pk_label learn_label;
    __u32 labels[PK_POLICIES_MAX]; /* how many each policy has */
    /* A bit for each labelled inode, so that most inodes need no look-up. */
    __u64 filter[PK_FILTER_WORDS];
    /* The inodes whose labels found no room, and the policies that have such. */
    __u64 lost_filter[PK_LOST_FILTER_WORDS];
    __u8 lacks_labels[PK_POLICIES_MAX];
    /* lsm: a policy is due for a scan while these differ. */
    __u32 scans_asked[PK_POLICIES_MAX];
    __u32 scans_done[PK_POLICIES_MAX];
    struct pk_watching watching;
};

enum pk_request_type {
    PK_REQUEST_SETTLE = 1, /* the caller is the collector: shield it */
    PK_REQUEST_PEER,       /* who connected `fd`; gives pid, session and slot */
    PK_REQUEST_ENROL,      /* put that process in session `slot` */
    PK_REQUEST_LABEL,      /* add learn_label to `fd`, for learn_policy; gives the caller's task */
    PK_REQUEST_JUDGE,      /* may thread `pid` open the file `fd`? */
    PK_REQUEST_ROOT,       /* `fd` is the root of picket's cgroups */
    PK_REQUEST_MOVE,       /* the members of `lobby` that have `anchor`, to session `slot` */
    PK_REQUEST_RELEASE,    /* make those outsiders again */

    /* For these, `fd` is a task's folder in /proc. */
    PK_REQUEST_CGROUP,   /* gives its session, its watch's lobby, and its anchor at `depth` */
    PK_REQUEST_BIRTH,    /* gives when its process started, or 0 if it is exiting */
    PK_REQUEST_JOIN,     /* put it in session `slot` */
    PK_REQUEST_DESCRIBE, /* settle what it is in session `slot`, by `args` and `script` */
    PK_REQUEST_RESUME,   /* it is no longer halted */

    /* May the peer of `fd`, as a tool, have access `flags` to `script_fd`, or to `args` below it?
     */
    PK_REQUEST_TOOL_ACCESS,

    /* For policy `slot`: a folder, or a link whose body is `args` below the root `script_fd`. */
    PK_REQUEST_STEP,
    PK_REQUEST_PENDING,  /* gives EBUSY while a change that asked for a scan is under way */
    PK_REQUEST_EXPOSURE, /* report it if session `slot` has read `fd`, and may not */
};

enum pk_join_flag {
    PK_JOIN_FIRST = 1 << 0,     /* it is the agent, and descends from no member */
    PK_JOIN_BY_CGROUP = 1 << 1, /* put it where the watches say */
    PK_JOIN_NEVER = 1 << 2,     /* leave an outsider as it is */
};

/* The program gives 0 or a positive errno. */
struct pk_request {
    __u32 type;
    __s32 fd;
    __u32 pid;
    __u32 slot;
    __u64 session;
    __u64 task;
    __u32 net_namespace;
    __u32 pid_level;
    __u64 mount_namespace;
    __u64 lobby;
    __u64 anchor;
    __u64 birth;
    __u64 args, script; /* addresses in the caller; `script` may be 0 */
    __u32 args_size;
    __s32 script_fd; /* or -1 */
    __u32 depth;     /* below the root of the cgroups; 0 for the pid namespace */
    __u32 flags;     /* enum pk_join_flag */
};
PK_ASSERT_SIZE(struct pk_request, 104);
