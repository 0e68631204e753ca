/*
 * The messages on the control socket. The state folder's files hold messages too, so the numbers
 * are stored: add new ones at the end. A reader skips tags that it does not know.
 */
#pragma once

#define PROTOCOL_VERSION 1
#define MESSAGE_MAX (8U << 20)
#define COMMAND_BYTES_MAX 8192 /* of a command line in a start request; the rest is cut */
#define GRANT_DURATION_MAX (7 * 86400 * 1000000000ULL)

enum message_type {
    /* Replies. */
    MESSAGE_ERROR = 1, /* TEXT */
    MESSAGE_DONE,      /* TEXT for standard output, NOTE..., STATUS */
    MESSAGE_STARTED,   /* SESSION, TOKEN, NESTED, MASK..., NOTE... */
    MESSAGE_NOTICE,    /* TEXT, FORCE: the command is frozen, so show it now */
    MESSAGE_SUMMARY,   /* NOTE..., CLOSING */

    /* A launcher's requests. The first two may carry the log's descriptor. */
    MESSAGE_START = 32,
    MESSAGE_ATTACH, /* SESSION, TOKEN: after the collector was replaced */
    MESSAGE_FINISH, /* the command has ended */

    MESSAGE_STATUS = 64, /* JSON */
    MESSAGE_SESSIONS,    /* JSON */
    MESSAGE_FREEZE,      /* TARGET, JSON */
    MESSAGE_THAW,
    MESSAGE_KILL,
    MESSAGE_APPLY, /* a policy, MODE, TARGET */
    MESSAGE_YIELD, /* FORCE: stop, and leave the sessions to another collector */
    MESSAGE_HOOK,  /* TEXT: a member's claim about a tool call */
    /* The next three have a policy, IMPLIED, MODE and RECORD; the first two carry a pidfd. */
    MESSAGE_ATTACH_TREE,
    MESSAGE_CONTAINER, /* WORKLOAD, OPAQUE */
    MESSAGE_WATCH,     /* CGROUP, PER_CHILD, CHILDREN..., EXCEPT..., POD..., WHILE_DOWN */
    MESSAGE_UNWATCH,   /* TARGET: an id or a path */
    MESSAGE_WATCHES,   /* JSON */
    MESSAGE_QUERY,     /* TEXT: see forensics/source.h */
    MESSAGE_REVERT,    /* to the configured policy */

    MESSAGE_ALLOW = 96, /* ALLOW..., DURATION, TARGET, CWD, JSON */
    MESSAGE_GRANTS,     /* TARGET, JSON */
    MESSAGE_REVOKE,     /* TARGET: a grant's id; JSON */

    /* On disk. */
    MESSAGE_SAVED_SESSION = 128,
    MESSAGE_SAVED_LAYER,
    MESSAGE_SAVED_POLICY,
    MESSAGE_SAVED_RETENTION,
    MESSAGE_SAVED_GRANT,
};

enum message_tag {
    TAG_TEXT = 1,
    TAG_NOTE, /* a line for standard error */
    TAG_STATUS,
    TAG_SESSION,
    TAG_TOKEN,
    TAG_NESTED,
    TAG_MASK,
    TAG_CLOSING, /* the collector is about to unload and exit */
    TAG_JSON,
    TAG_TARGET, /* a session's id as it is shown, or "last" */
    TAG_FORCE,

    /* A policy is a PROFILE, or SOURCE_NAME and SOURCE_TEXT in pairs. */
    TAG_PROFILE = 32,
    TAG_SOURCE_NAME,
    TAG_SOURCE_TEXT,
    TAG_IMPLIED, /* the caller named no policy */
    TAG_MODE,    /* enum mode_choice */
    TAG_ENGINE,
    TAG_RECORD,
    TAG_RECORD_ATTEMPTS,
    TAG_UID, /* required from root, and ignored from others */
    TAG_GID,
    TAG_HOME,
    TAG_CWD,
    TAG_VARIABLE, /* NAME=VALUE */
    TAG_COMMAND,  /* arguments, each NUL-terminated */
    TAG_COMMAND_CUT,
    TAG_SECRET_VARIABLES, /* their names, each NUL-terminated */
    TAG_LOG_SHARED,       /* the log is also the command's output */
    TAG_LOG_FORMAT,

    TAG_BOOT = 64,
    TAG_SPEC, /* a MESSAGE_SAVED_SESSION with what never changes */
    TAG_PARENT,
    TAG_CALLER,
    TAG_PID,
    TAG_LAUNCHER,
    TAG_TIME,
    TAG_LAYER, /* a MESSAGE_SAVED_LAYER */
    TAG_ADMINISTRATOR,
    TAG_AGENT_PROFILE,
    TAG_FROZEN,
    TAG_PINNED,
    TAG_LOG_PATH,
    TAG_LOG_FILE, /* as file_identity() returns it */
    TAG_ROOT_FILE,
    TAG_OWN_FILE,
    TAG_OWN_SECRET,
    TAG_HASH,
    TAG_GROUP,
    TAG_MAX_BYTES,
    TAG_MAX_AGE,
    TAG_FROZEN_BY_FAULT,

    TAG_ORIGIN = 96, /* enum origin */
    TAG_CGROUP,
    TAG_PER_CHILD,
    TAG_CHILDREN,
    TAG_EXCEPT,
    TAG_POD,
    TAG_WHILE_DOWN, /* enum pk_holding */
    TAG_OPAQUE,
    TAG_PATTERN,    /* as watch_patterns() returns it */
    TAG_CONFIGURED, /* a hash of the watch's entry in the configuration, or 0 */
    TAG_WATCH,      /* that the session came of */
    TAG_ANCHOR,
    TAG_PARTIAL,
    TAG_PROCESS_START, /* of TAG_PID, in nanoseconds after boot */
    TAG_HOST_ROOT,
    TAG_ENCLOSED,   /* its root folder is not the host's */
    TAG_IMAGE_HOME, /* by the passwd in that root */

    TAG_WORKLOAD = 128, /* as workload_pack() writes it */

    TAG_HOOK_ACCESS = 144, /* what a built-in tool would do with the file that comes with it */

    TAG_ALLOW = 160, /* a word of `picket allow`; a path is absolute */
    TAG_DURATION,    /* in nanoseconds */
    TAG_GRANT,       /* a MESSAGE_SAVED_GRANT */
    TAG_GRANT_NUMBER,
    TAG_GRANT_KEYS,
    TAG_UNTIL,
    TAG_UNCOVERED,
    TAG_MASK_NAMESPACE,
};

enum origin {
    ORIGIN_RUN,
    ORIGIN_PID,
    ORIGIN_CGROUP,
    ORIGIN_HOOK,
    ORIGIN_WATCH, /* a holding session */
};

enum mode_choice {
    MODE_OF_POLICY,
    MODE_ENFORCE,
    MODE_AUDIT,
};
