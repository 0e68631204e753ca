/* What the collector shares with the BPF programs besides sessions: settings, labels, requests. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"
#include "abi/watch.h"

/* An inode as the kernel identifies it. On btrfs and overlayfs, stat(2) reports other numbers. */
struct pk_inode {
    __u64 number;
    __u32 device;
    __u32 generation;
};

struct pk_label_key {
    struct pk_inode inode;
    __u32 policy;
    __u32 is_step; /* if set, inode.number is the key of a symlink step: see lib/step.h */
};
PK_ASSERT_SIZE(struct pk_label_key, 24);

/* An inode's keys, or zeros: pattern nodes for a folder, guards and program nodes for a file. */
struct pk_label {
    __u64 keys[PK_SET_MAX];
    __u64 scan; /* the last scan that found it, or 0 */
};
PK_ASSERT_SIZE(struct pk_label, 136);

#define PK_FILTER_WORDS 4096
#define PK_LOST_FILTER_WORDS 1024

struct pk_globals {
    __u64 seed[2];
    __u64 epoch;              /* incremented whenever a cached verdict could change */
    __u64 cache_paused_until; /* a folder may be moving, so nothing is cached until this time */
    __u64 labels_lost;        /* labels that could not be stored, not yet reported */
    __u64 tasks_lost;  /* children that could not even be marked untracked, not yet reported */
    __u64 runs_missed; /* program runs that the kernel skipped, as last reported */
    __u64 learner;     /* the task that is opening an overlay file to label the underlying inode */
    __u64 mount_namespace; /* the inode number of the first collector's mount namespace */
    __s64 btrfs_birth;     /* offset from a btrfs inode to its creation time's nanoseconds, or 0 */
    __u32 pid_level;       /* nesting level of the first collector's pid namespace */
    __u32 policy_end;      /* one past the highest policy slot in use */
    __u32 work_areas;
    __u32 learn_policy;
    __u64 scale; /* multiplies the task and label limits: see abi/limits.h */
    struct pk_label learn_label;
    __u32 labels[PK_POLICIES_MAX]; /* number of labels of each policy */
    /* A Bloom filter of labelled inodes, which saves most inodes the map look-up. */
    __u64 filter[PK_FILTER_WORDS];
    /* A Bloom filter of inodes whose label could not be stored, and the policies affected. */
    __u64 lost_filter[PK_LOST_FILTER_WORDS];
    __u8 lacks_labels[PK_POLICIES_MAX];
    /* lsm: a policy needs a scan while these two counters differ. */
    __u32 scans_asked[PK_POLICIES_MAX];
    __u32 scans_done[PK_POLICIES_MAX];
    struct pk_watching watching;
};

enum pk_request_type {
    PK_REQUEST_REGISTER = 1, /* register the caller as the collector, and protect it from members */
    PK_REQUEST_PEER,         /* return the pid, session and slot of the peer of socket `fd` */
    PK_REQUEST_ENROL,        /* put the peer of socket `fd` in session `slot` */
    PK_REQUEST_LABEL,        /* add learn_label to the inode of `fd`, for learn_policy */
    PK_REQUEST_CHECK_OPEN,   /* decide whether thread `pid` may open the file `fd` */
    PK_REQUEST_ROOT,         /* set picket's root cgroup to the folder `fd` */
    PK_REQUEST_MOVE,    /* move the members of `holding` that have `anchor` to session `slot` */
    PK_REQUEST_RELEASE, /* make those same members outsiders again */

    /* In these five requests, `fd` is a task's folder in /proc. */
    PK_REQUEST_CGROUP,   /* return its session, holding session, and anchor at `depth` */
    PK_REQUEST_BIRTH,    /* return its process's start time, or 0 if it is exiting */
    PK_REQUEST_JOIN,     /* put it in session `slot` */
    PK_REQUEST_DESCRIBE, /* set its program and role in `slot`, from `args` and `script` */
    PK_REQUEST_RESUME,   /* clear its stop reason */

    /*
     * Decide whether the peer of socket `fd`, as a tool, may have the access in `flags` to the file
     * `script_fd`, or to the path `args` below that folder.
     */
    PK_REQUEST_TOOL_ACCESS,

    /*
     * Store symlink steps for policy `slot`. `fd` is a folder, or a link whose target is `args`,
     * with `script_fd` as the root folder.
     */
    PK_REQUEST_STEP,
    PK_REQUEST_PENDING,  /* return EBUSY while a change that asked for a scan is in progress */
    PK_REQUEST_EXPOSURE, /* report an exposure if session `slot` has read `fd` against its policy */
};

enum pk_join_flag {
    PK_JOIN_FIRST = 1 << 0,     /* the task is the agent, and need not descend from a member */
    PK_JOIN_BY_CGROUP = 1 << 1, /* choose the session by the task's cgroup */
    PK_JOIN_NEVER = 1 << 2,     /* if the task is an outsider, leave it one */
};

/* The context of the request program, which returns 0 or a positive errno. */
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
    __u64 holding;
    __u64 anchor;
    __u64 birth;
    __u64 args, script; /* addresses in the caller's memory; `script` may be 0 */
    __u32 args_size;
    __s32 script_fd; /* or -1 */
    __u32 depth;     /* levels below picket's root cgroup; 0 selects the pid namespace */
    __u32 flags;     /* enum pk_join_flag, or enum pk_access for PK_REQUEST_TOOL_ACCESS */
};
PK_ASSERT_SIZE(struct pk_request, 104);
