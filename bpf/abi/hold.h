/* What keeps refused bytes in their sockets once picket has unloaded: see hooks/hold.h. */
#pragma once

#define PK_HELD_STREAMS_MAX 4096

/* The entries of the map `hold`, of 64 bits each. */
enum pk_hold {
    PK_HOLD_ACTIVE,   /* not 0 once nothing else judges packets */
    PK_HOLD_UNLISTED, /* how many held sockets found no room in `held_streams` */
    PK_HOLD_COUNT,
};
