/*
 * A compiled policy is an array of cells. Cell 0 is the header. The rest is a hash table with
 * linear probing, in which key 0 marks an empty cell and no look-up needs more than PK_PROBES_MAX
 * probes.
 *
 * Everything that a rule can name is a node. A path pattern is a chain of nodes, one for each
 * component, and an address range or an operation is a single node. A guard attaches a rule to a
 * node. Keys are keyed hashes of what they stand for (logic/keys.h), so they stay the same when a
 * policy is replaced.
 */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

enum pk_action {
    PK_ACTION_OFF,
    PK_ACTION_RECORD,
    PK_ACTION_ALERT,
    PK_ACTION_DENY,
};

enum pk_access {
    PK_ACCESS_READ = 1 << 0,
    PK_ACCESS_WRITE = 1 << 1,
    PK_ACCESS_DELETE = 1 << 2,
    PK_ACCESS_EXEC = 1 << 3,
    PK_ACCESS_CONNECT = 1 << 4, /* of `connect` and `socket` rules */
    PK_ACCESS_PERFORM = 1 << 5, /* of `operation` rules */
};

enum pk_role {
    PK_ROLE_AGENT = 1 << 0,
    PK_ROLE_TOOL = 1 << 1,
};

/* What a rule's `operation` key can name. */
enum pk_operation {
    PK_OP_NONE,
    PK_OP_DNS_TUNNEL,
    PK_OP_DNS_NAME,       /* a name that the lists refuse */
    PK_OP_DNS_MALFORMED,  /* bytes to port 53 that are not a plain query */
    PK_OP_EGRESS,         /* a destination that is not in egress.allow, with egress.default: deny */
    PK_OP_AFTER_EXPOSURE, /* a new destination after a secret was read */
    PK_OP_RAW_NETWORK,    /* packets whose true destination picket cannot see */
    PK_OP_PROCESS_MEMORY, /* memory, environment or descriptors of an outsider, or of the agent */
    PK_OP_PICKET_PROCESS, /* signalling, tracing or starving picket */
    PK_OP_BPF,
    PK_OP_KERNEL_CODE, /* modules, kexec, kernel memory, system-wide tracing */
    PK_OP_RAW_DISK,
    PK_OP_CGROUP,    /* writing to a cgroup's control files */
    PK_OP_NAMESPACE, /* entering an outsider's namespace */
    PK_OP_TERMINAL,  /* pushing input into a terminal */
    PK_OP_COUNT,
};

enum pk_feature {
    PK_FEATURE_EXEC_RULES = 1 << 0,
    PK_FEATURE_AGENT = 1 << 1,         /* the session's profile describes an agent */
    PK_FEATURE_RELAUNCH = 1 << 2,      /* that agent may execute itself again, once */
    PK_FEATURE_DNS_DENY = 1 << 3,      /* dns.default: deny */
    PK_FEATURE_EGRESS_DENY = 1 << 4,   /* egress.default: deny */
    PK_FEATURE_EGRESS_NAMES = 1 << 5,  /* egress.allow holds a name */
    PK_FEATURE_DNS_DENY_LIST = 1 << 6, /* dns.deny holds a name */
    PK_FEATURE_ATTEMPTS = 1 << 7,      /* record_attempts: true */
};

struct pk_header {
    __u64 seed[2];
    __u32 mask; /* the table's size (a power of two) minus one */
    __u32 features;
    __u32 min_ttl; /* least time for which a DNS answer allows an address, in seconds */
    __u32 unused;
};

enum pk_node_flag {
    PK_NODE_HAS_DEEP = 1 << 0,   /* has a `**` child */
    PK_NODE_DEEP = 1 << 1,       /* is a `**` node, which stays in the matched set at every step */
    PK_NODE_HAS_NAMES = 1 << 2,  /* has a child without a wildcard */
    PK_NODE_EXCEPTS = 1 << 3,    /* ends a path or address exception */
    PK_NODE_PROGRAM = 1 << 4,    /* ends a program exception */
    PK_NODE_ALLOWED = 1 << 5,    /* an address range in egress.allow */
    PK_NODE_OPEN_ENDED = 1 << 6, /* is a `**` node, or is below a leading `**` */
    PK_NODE_LAUNCHER = 1 << 7,   /* ends the pattern of a program that agents are started through */
    /* Each PK_NODE_TO flag says that the node, or one below it, ends a pattern of that kind. */
    PK_NODE_TO_GUARD = 1 << 8,
    PK_NODE_TO_DENY = 1 << 9,
    PK_NODE_TO_DENY_WRITE = 1 << 10,
    PK_NODE_TO_DENY_DELETE = 1 << 11,
    PK_NODE_TO_EXCEPT = 1 << 12,
    PK_NODE_TO_PROGRAM = 1 << 13, /* a program exception, or a stage of the launch chain */
    PK_NODE_ANYWHERE = 1 << 14,   /* is a leading `**`, or is below one */
    PK_NODE_SCANNED = 1 << 15,    /* the scan looks for the files that this node leads to */
};

struct pk_node {
    __u32 flags;
    __u16 guards; /* length of its PK_KEY_GUARD_ITEM list */
    __u8 shapes;  /* length of its PK_KEY_SHAPE_ITEM list */
    __u8 stage;   /* the stage of the agent's launch chain that it ends, from 1, or 0 */
    __u64 zero;   /* overlaps pk_guard.access, so that a node can be told from a guard */
    __u64 edges;  /* a Bloom filter of its wildcard children: see pk_edge_bits() */
};

/* The lengths of the fixed text before and after the `*` in a wildcard child of a path node. */
struct pk_shape {
    __u8 prefix;
    __u8 suffix;
};

/* A prefix length, out of 128 bits, that some address range of the policy uses. */
struct pk_range_shape {
    __u8 bits;
    __u8 has_port;
};

enum pk_rule_flag {
    PK_RULE_QUIET = 1 << 0,       /* a denial is recorded, with no alert or notice */
    PK_RULE_OWN_SERVERS = 1 << 1, /* does not cover sockets that the session serves */
    PK_RULE_SECRET = 1 << 2,      /* an allowed read exposes a secret */
    PK_RULE_PROGRAMS = 1 << 3,    /* has program exceptions */
    PK_RULE_PROBE = 1 << 4,       /* quiet only because the program asking is known to probe */
    PK_RULE_ROOT_GRANTS = 1 << 6, /* only a grant that root made can lift it */
    PK_RULE_NO_GRANTS = 1 << 7,   /* no grant can lift it */
};

struct pk_guard {
    __u64 rule; /* pk_rule_key() of its id */
    __u8 action;
    __u8 access;
    __u8 except_roles;
    __u8 severity; /* as OCSF numbers it */
    __u8 flags;
};

struct pk_entry {
    __u64 key;
    union {
        struct pk_node node;
        struct pk_shape shape;
        struct pk_range_shape range_shape;
        struct pk_guard guard;
        __u64 item; /* of a PK_KEY_GUARD_ITEM list: the guard's key */
        __u64 words[3];
    };
};

union pk_cell {
    struct pk_header header;
    struct pk_entry entry;
    __u64 bucket[4]; /* in PK_ZONES_SLOT: see abi/dns.h */
};
PK_ASSERT_SIZE(union pk_cell, 32);

/* The policy slot that holds the table of DNS zones, which all sessions share. */
#define PK_ZONES_SLOT 0
