/* Sessions and their members. The collector maps the session table into its own memory. */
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
    PK_LOSS_ACTIVITY_RING, /* likewise */
    PK_LOSS_SCRATCH,       /* no work area was free */
    PK_LOSS_COUNT,
};

/* A layer is a policy slot and a mode in one word, so that one store replaces it. */
#define PK_LAYER_AUDIT 0x80000000U
#define PK_LAYER_SLOT(layer) ((layer) & ~PK_LAYER_AUDIT)

/* Why a session records attempts that were refused before any hook was asked. */
enum pk_attempts {
    PK_ATTEMPTS_BY_OPTION = 1 << 0,
    PK_ATTEMPTS_BY_POLICY = 1 << 1,
};

/* An entry of `quotas`: a user's entries in the member map. The first counts those of everyone. */
struct pk_quota {
    __u64 held;
    __u64 uid; /* 0 in an entry that was never used */
};

struct pk_session {
    __u64 id; /* 0 in a free slot */
    __u32 layers[PK_LAYERS_MAX];
    __u8 layer_count;
    __u8 inherited_layers; /* the first ones, from parent sessions: to them, all are tools */
    __u8 record;           /* enum pk_record_level */
    __u8 resolver_count;
    __u32 net_namespace; /* at launch: where its resolvers are */
    __u32 root_slot;     /* of the outermost session, which owns the DNS budget and exposure */
    __u16 parent_slot;   /* its own slot if it has no parent */
    __u16 attempts;      /* enum pk_attempts */
    union pk_address resolvers[PK_RESOLVERS_MAX];
    __u64 search[PK_DNS_SEARCH_MAX]; /* keys of the resolver's search domains */
    __u64 twin;   /* the session that members last moved to or from: its id leads here too */
    __u32 lobby;  /* enum pk_lobby */
    __u32 closed; /* it is ending, and takes no newcomer */
    __u64 grants; /* the id of the outermost session while that has grants; else 0 */
    __u32 uid;    /* whose command it runs */
    __u32 quota;  /* that user's entry in `quotas`; 0 for root, and if picket did not launch it */
    __u32 follows_host; /* its resolv.conf is the collector's */
    __u32 had_root;     /* the kernel has seen a member run as root */

    /* The kernel changes these atomically. */
    __u64 sequence; /* the last event number given out; the collector draws from it too */
    __u64 tasks;    /* members that have not exited */
    __u64 held;     /* entries in the member map, with those of the sessions below it */
    __u64 exposed;  /* not 0 once a member has read a secret */
    __u64 queued[PK_RING_COUNT];
    __u64 lost[PK_LOSS_COUNT];

    /* The collector keeps these here so that they outlive it. */
    __u64 drained[PK_RING_COUNT];
    __u64 announced[PK_LOSS_COUNT];
};
PK_ASSERT_SIZE(struct pk_session, 368);

/* Who is asking, as far as a rule's exceptions care. */
struct pk_subject {
    __u64 programs[PK_PROGRAMS_MAX]; /* the program nodes that it matched, then zeros */
    __u8 role;
    __u8 unused[7];
};

enum pk_member_flag {
    PK_MEMBER_LAUNCHING = 1 << 0, /* enrolled, and yet to run the command */
    PK_MEMBER_VIA_ENV = 1 << 1,   /* a script whose interpreter is env(1) is about to go on */
    PK_MEMBER_RELAUNCHED = 1 << 2,
    PK_MEMBER_DOOMED = 1 << 3, /* compat: over the task quota, and to be killed */
    PK_MEMBER_RAN = 1 << 4,    /* it, or what it was forked from, ran before it had its session */
};

/* Who takes a member off its session's count of tasks. */
enum pk_census {
    PK_CENSUS_COUNTED,
    PK_CENSUS_MOVING, /* whoever is moving it, should it exit meanwhile */
    PK_CENSUS_RETIRED,
};

/* What an executable or a script is to the policies of a session. */
struct pk_program {
    __u64 identity; /* a hash of its inode, or of a script's name */
    __u64 nodes[PK_PROGRAMS_MAX];
    __u32 stage;    /* the step of the launch chain that it matches, or 0 */
    __u32 launcher; /* it is one that agents are started through */
};

struct pk_member {
    __u64 session;
    __u64 account;    /* the outermost session, whose quota it counts against */
    __u64 image;      /* names the exec that it runs; a fork keeps it */
    __u64 program;    /* that program's identity */
    __u64 launch;     /* of an agent: a hash of its executable and script, to know a relaunch */
    __u64 outer_rule; /* the rule that its last open of an overlay file reported */
    __u64 anchor;     /* the cgroup or namespace by which it, or an ancestor, joined */
    struct pk_subject subject;
    struct pk_program script; /* lsm: the script of the exec that is under way */
    __u16 slot;
    __u16 account_slot;
    __u32 pid; /* as the collector numbers them; 0 until the fork completes */
    __u32 tid;
    __u32 exited;
    __u32 reported; /* on a process's first thread: its exit record is out */
    __u32 census;   /* enum pk_census */
    __u32 halt;     /* enum pk_halt */
    __u32 step_pid; /* of an agent: the process that last went on with its launch */
    __u16 flags;
    __u16 stage;    /* of the launch chain */
    __u32 launcher; /* of an agent: it runs a launcher, and no step yet */
    __u32 quota;    /* of its account, which may end before this entry goes */
    __u32 unused;
};
PK_ASSERT_SIZE(struct pk_member, 192);
