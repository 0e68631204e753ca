/* Every bound on kernel state. docs/limits.md says what happens at each. */
#pragma once

#define PK_SESSIONS_MAX 2048
#define PK_POLICIES_MAX 2048
#define PK_LAYERS_MAX 4 /* policies that apply to one session */
#define PK_POLICY_LABELS_MAX 32768
#define PK_RESOLVERS_MAX 8       /* current ones, and those that a session had earlier */
#define PK_SERVED_NAMES_MAX 1024 /* compat: unix sockets that members are known to listen on */
#define PK_PROXY_CLAIMS_MAX 1024 /* claims, and listeners, that are kept to know a bridge by */
#define PK_READERS_MAX 8192      /* compat: reads that are kept to report an exposure by */

/* These take their memory when they are loaded, and are multiplied by pk_globals.scale. */
#define PK_MEMBERS_MAX 16384
#define PK_SESSION_TASKS_MAX 8192
#define PK_USER_TASKS_MAX 10240 /* in all the sessions that were launched for one user */
#define PK_RESERVED_TASKS 2048  /* the last places, which are for those with few tasks */
#define PK_FEW_TASKS 256
#define PK_LABELS_MAX 262144
#define PK_SCALE_MAX 64

#define PK_SET_MAX 16     /* nodes, or guards, that one thing can match at once */
#define PK_PROGRAMS_MAX 4 /* program patterns that one process can match at once */
#define PK_SHAPES_MAX 64  /* wildcard shapes below one node */
#define PK_PROBES_MAX 8   /* cells that one look-up in an image reads */
#define PK_NAME_MAX 255
#define PK_DEPTH_MAX 32768

#define PK_PATH_MAX 4096 /* bytes of one path in a record */
#define PK_ARGS_MAX 8192 /* bytes of arguments in a record */
