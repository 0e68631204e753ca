/* The records that the BPF programs write to the ring buffers. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

enum pk_record_type {
    PK_EXEC = 1,   /* texts: executable, arguments, working folder, script path as given */
    PK_EXIT,       /* detail.exit */
    PK_FILE,       /* detail.file; texts: path, and the new path of a rename or link */
    PK_CONNECT,    /* detail.net; text: the name that resolved to the address, dotted */
    PK_LISTEN,     /* detail.net */
    PK_UNIX,       /* a connect or send; text: the socket's path, or @ and its abstract name */
    PK_DNS,        /* detail.net; texts: the name, and a tunnel's domain, both in wire form */
    PK_OPERATION,  /* detail.operation; text: the file involved, if any */
    PK_TASK_LIMIT, /* a fork over the task quota; on compat, detail.operation.pid is to be killed */
    PK_PROXY,      /* detail.proxy; texts: the name asked for, if any; the proxy's unix socket */
    PK_ATTEMPT,    /* detail.attempt; text: the path as the process gave it */
    PK_EMPTY,      /* wakes the collector when a session empties or a task joins; never numbered */
};

enum pk_file_op {
    PK_FILE_OPEN, /* `access` says whether for reading, writing or executing */
    PK_FILE_CREATE,
    PK_FILE_TRUNCATE,
    PK_FILE_DELETE,
    PK_FILE_RENAME,
    PK_FILE_LINK,
    PK_FILE_ATTRIBUTES,
    PK_FILE_MOUNT,
    PK_FILE_UNMOUNT,
};

/* In rising order of strictness. */
enum pk_outcome {
    PK_RECORDED, /* by a `record` rule, or with no rule at all */
    PK_EXCEPTED,
    PK_ALERTED,
    PK_WOULD_DENY, /* in audit mode, or with PK_FLAG_UNHELD */
    PK_DENIED,
};

enum pk_record_flag {
    PK_FLAG_QUIET = 1 << 0,      /* from a quiet rule: no alert, finding or notice */
    PK_FLAG_SECRET = 1 << 1,     /* the rule guards a secret */
    PK_FLAG_BOUND = 1 << 2,      /* denied because a limit was reached; there may be no rule */
    PK_FLAG_KILLED = 1 << 3,     /* compat: the call had succeeded, so the process was killed */
    PK_FLAG_UNHELD = 1 << 4,     /* compat: a rule denies this, but it could not be stopped */
    PK_FLAG_UNREADABLE = 1 << 5, /* the arguments were not in resident memory */
    PK_FLAG_CONTEXT = 1 << 6,    /* only describes a process: not an event, and not numbered */
    PK_FLAG_DESTROY = 1 << 7,    /* the socket hangs until the collector destroys it */
    PK_FLAG_MEMORY = 1 << 8,     /* the executable has no name on any disk */
    PK_FLAG_CLAIMED = 1 << 9,  /* the target is what the process claimed, and was not enforced on */
    PK_FLAG_GRANTED = 1 << 10, /* a grant allowed it */
    PK_FLAG_ROOT_GRANTS = 1 << 11, /* only a grant that root made could lift this denial */
    PK_FLAG_NO_GRANTS = 1 << 12,   /* no grant could lift this denial */
    /* An outsider of the same user serves the socket, and no rule matches it. */
    PK_FLAG_OUTSIDE = 1 << 13,
};

#define PK_TEXTS 4

enum pk_text_flag {
    /* The path is stored last component first, with a '/' after each component. */
    PK_TEXT_REVERSED = 1 << 0,
    PK_TEXT_CUT = 1 << 1, /* truncated: a reversed path lacks its start, other text its end */
};

struct pk_process {
    __u64 start;   /* nanoseconds after boot; with the pid, it is unique despite pid reuse */
    __u64 exec_id; /* the exec that it runs, as in its PK_EXEC record; 0 for an outsider */
    __u32 pid;
    __u32 uid;
};

/* The process that acted. A socket keeps a copy, since no task may be running when it sends. */
struct pk_actor {
    struct pk_process process;
    struct pk_process parent;
    __u32 euid;
    __u32 login_uid;
    char name[16];
};

struct pk_net_detail {
    union pk_address address;
    __u64 socket_cookie;
    __u32 net_namespace;
    __u16 port; /* in host order */
    __u16 query_type;
    __u16 leaked_queries; /* for a tunnel: what had reached the domain before */
    __u16 leaked_bytes;
    __u8 protocol;
    __u8 unused[3];
};

enum pk_proxy_protocol {
    PK_PROXY_HTTP_CONNECT,
    PK_PROXY_HTTP, /* a request with an absolute URI */
    PK_PROXY_SOCKS5,
    PK_PROXY_SOCKS4,
};

struct pk_proxy_detail {
    union pk_address address; /* the requested address, if the client gave no name */
    union pk_address via;     /* the proxy's address, unless the proxy is on a unix socket */
    __u16 port;
    __u16 via_port;
    __u32 protocol; /* enum pk_proxy_protocol */
};

struct pk_record {
    __u64 session;
    __u64 sequence; /* from 1, with no holes: a record that is dropped gets no number */
    __u64 time;     /* CLOCK_BOOTTIME */
    __u64 rule;     /* pk_rule_key(), or 0 */
    struct pk_actor actor;
    __u16 slot;
    __u16 flags;
    __u8 type;
    __u8 outcome;
    __u8 layer; /* index of the layer whose policy has the rule */
    __u8 role;
    union {
        struct {
            __u64 previous_exec_id; /* the exec that the process ran before */
            __u64 inode;
        } exec;
        struct {
            __u32 status; /* as wait(2) returns it */
        } exit;
        struct {
            __u64 inode;
            __u16 mode; /* its type bits are 0 if unknown */
            __u8 op;
            __u8 access;
        } file;
        struct pk_net_detail net;
        struct pk_proxy_detail proxy;
        struct {
            __u16 error; /* the errno that the call failed with */
            __u8 access;
        } attempt;
        struct {
            __u32 op;       /* enum pk_operation */
            __u32 pid;      /* the target process, or 0 */
            __u32 argument; /* the signal, bpf() command, ioctl or socket family */
        } operation;
    } detail;
    __u16 text_size[PK_TEXTS];
    __u8 text_flags[PK_TEXTS];
    __u16 grant; /* with PK_FLAG_GRANTED, the grant's number */
    __u16 size;  /* includes the texts, which follow back to back; arguments are NUL-terminated */
};
PK_ASSERT_SIZE(struct pk_record, 168);
