/* Every limit on kernel state. docs/limits.md says what happens when each is reached. */
#pragma once

#define PK_SESSIONS_MAX 2048
#define PK_POLICIES_MAX 2048
#define PK_LAYERS_MAX 4 /* policies that apply to one session */
#define PK_POLICY_LABELS_MAX 32768
#define PK_RESOLVERS_MAX 8       /* a session's current resolvers, and those that it had earlier */
#define PK_SERVED_NAMES_MAX 1024 /* compat: unix sockets that members are known to listen on */
/* Proxy requests, and listeners, remembered to recognise a bridge. */
#define PK_PROXY_CLAIMS_MAX 1024
#define PK_READERS_MAX 8192 /* compat: reads remembered so as to report an exposure later */

/* These limits are multiplied by pk_globals.scale. Their tables take memory at load time. */
#define PK_MEMBERS_MAX 16384
#define PK_SESSION_TASKS_MAX 8192
#define PK_USER_TASKS_MAX 10240 /* over all the sessions that were launched for one user */
#define PK_RESERVED_TASKS 2048  /* the last entries, kept for users with fewer than PK_FEW_TASKS */
#define PK_FEW_TASKS 256
#define PK_LABELS_MAX 262144

#define PK_SCALE_MAX 64
#define PK_SET_MAX 16     /* nodes, or guards, that one object can match at once */
#define PK_PROGRAMS_MAX 4 /* program patterns that one process can match at once */
#define PK_SHAPES_MAX 64  /* wildcard shapes below one node */
#define PK_PROBES_MAX 8   /* cells that one look-up in a compiled policy reads */
#define PK_NAME_MAX 255
#define PK_DEPTH_MAX 32768

#define PK_PATH_MAX 4096 /* bytes of one path in a record */
#define PK_ARGS_MAX 8192 /* bytes of arguments in a record */
