/*
 * Sessions and their members. A session is one monitored process tree, a member is a task in a
 * session, and every other task is an outsider. Each policy that applies to a session is one of its
 * layers. The collector maps the session table into its own memory.
 */
#pragma once

#include "abi/dns.h"
#include "abi/limits.h"
#include "abi/types.h"

enum pk_record_level {
    PK_RECORD_VIOLATIONS,
    PK_RECORD_ACTIVITY,
    PK_RECORD_EVERYTHING,
};

enum pk_ring {
    PK_RING_ALERTS,
    PK_RING_ACTIVITY,
    PK_RING_COUNT,
};

enum pk_loss {
    PK_LOSS_ALERT_RING,    /* the ring, or the session's share of it, was full */
    PK_LOSS_ACTIVITY_RING, /* the same, for the activity ring */
    PK_LOSS_SCRATCH,       /* no scratch area was free */
    PK_LOSS_COUNT,
};

/* A layer holds a policy slot and a mode in one word, so that a single store replaces both. */
#define PK_LAYER_AUDIT 0x80000000U
#define PK_LAYER_SLOT(layer) ((layer) & ~PK_LAYER_AUDIT)

/* Why a session records calls that failed before any hook ran. */
enum pk_attempts {
    PK_ATTEMPTS_BY_OPTION = 1 << 0,
    PK_ATTEMPTS_BY_POLICY = 1 << 1,
};

/* An entry of `quotas` counts one user's entries in the member map. Entry 0 counts all users'. */
struct pk_quota {
    __u64 held;
    __u64 uid; /* 0 in an entry that was never used */
};

struct pk_session {
    __u64 id; /* 0 in a free slot */
    __u32 layers[PK_LAYERS_MAX];
    __u8 layer_count;
    /* The first layers come from parent sessions, and treat every member as a tool. */
    __u8 inherited_layers;
    __u8 record; /* enum pk_record_level */
    __u8 resolver_count;
    __u32 net_namespace; /* the namespace at launch, in which its resolvers are reachable */
    __u32 root_slot;   /* slot of the outermost session, which owns the DNS budget and `exposed` */
    __u16 parent_slot; /* its own slot if it has no parent */
    __u16 attempts;    /* enum pk_attempts */
    union pk_address resolvers[PK_RESOLVERS_MAX];
    __u64 search[PK_DNS_SEARCH_MAX]; /* keys of the resolver's search domains */
    __u64 twin;    /* the session that members last moved to or from; its id also finds this slot */
    __u32 holding; /* enum pk_holding */
    __u32 closed;  /* the session is ending, so no task may join */
    __u64 grants;  /* the outermost session's id while that session has grants, or 0 */
    __u32 uid;     /* the user whose command it runs */
    __u32 quota;   /* that user's index in `quotas`; 0 for root, or if picket did not launch it */
    __u32 follows_host; /* it uses the same resolv.conf as the collector */
    __u32 had_root;     /* the kernel has seen a member run as root */

    /* The kernel changes these atomically. */
    __u64 sequence; /* the last event number issued; the collector also takes numbers from it */
    __u64 tasks;    /* members that have not exited */
    __u64 held;     /* entries in the member map, including those of nested sessions */
    __u64 exposed;  /* nonzero once a member has read a secret */
    __u64 queued[PK_RING_COUNT];
    __u64 lost[PK_LOSS_COUNT];

    /* The collector keeps these counters here so that they survive its restart. */
    __u64 drained[PK_RING_COUNT];
    __u64 announced[PK_LOSS_COUNT];
};
PK_ASSERT_SIZE(struct pk_session, 368);

/* The properties of a process that a rule's exceptions can test. */
struct pk_subject {
    __u64 programs[PK_PROGRAMS_MAX]; /* the program nodes that it matched, then zeros */
    __u8 role;
    __u8 unused[7];
};

enum pk_member_flag {
    PK_MEMBER_LAUNCHING = 1 << 0, /* enrolled, but has not yet executed the command */
    /* env(1) is running as a script's interpreter, and will exec the real one. */
    PK_MEMBER_VIA_ENV = 1 << 1,
    PK_MEMBER_RELAUNCHED = 1 << 2,
    PK_MEMBER_KILL_PENDING = 1 << 3, /* compat: forked over the task quota, and will be killed */
    /* It, or the task it was forked from, ran before it joined its session. */
    PK_MEMBER_RAN = 1 << 4,
};

/* Decides who decrements a session's task count when an exit races with a move between sessions. */
enum pk_count_state {
    PK_COUNT_RUNNING,
    PK_COUNT_MOVING, /* if the member exits now, the task that is moving it decrements the count */
    PK_COUNT_RETIRED,
};

/* What an executable or a script matches in the policies of a session. */
struct pk_program {
    __u64 identity; /* a hash of its inode, or of a script's name */
    __u64 nodes[PK_PROGRAMS_MAX];
    __u32 stage;    /* the stage of the launch chain that it matches, or 0 */
    __u32 launcher; /* it is a program that agents are started through */
};

struct pk_member {
    __u64 session;
    __u64 account; /* the outermost session, whose quota it counts against */
    __u64 exec_id; /* identifies the exec that it runs; a fork inherits it */
    __u64 program; /* pk_program.identity of the program that it runs */
    __u64 launch;  /* agent only: a hash of its executable and script, to recognise a relaunch */
    /* The rule that its last open reported, which overlayfs's inner open must not repeat. */
    __u64 outer_rule;
    __u64 anchor; /* the cgroup or pid namespace through which it, or an ancestor, joined */
    struct pk_subject subject;
    struct pk_program script; /* lsm: the script of the exec that is in progress */
    __u16 slot;
    __u16 account_slot;
    __u32 pid; /* in the collector's pid namespace; 0 until the fork completes */
    __u32 tid;
    __u32 exited;
    __u32 reported;    /* on a thread group leader: the exit record has been sent */
    __u32 count_state; /* enum pk_count_state */
    __u32 stop_reason; /* enum pk_stop_reason */
    __u32 step_pid;    /* agent only: the process that last advanced the launch chain */
    __u16 flags;
    __u16 stage;    /* the stage of the launch chain that it has reached */
    __u32 launcher; /* agent only: it runs a launcher, and has reached no stage yet */
    __u32 quota;    /* a copy of its account's `quota`, since the account may end first */
    __u32 unused;
};
PK_ASSERT_SIZE(struct pk_member, 192);
