/* State that keeps denied bytes from being sent after picket has unloaded: see hooks/hold.h. */
#pragma once

#define PK_HELD_STREAMS_MAX 4096

/* The indexes of the map `hold`, whose values have 64 bits. */
enum pk_hold {
    PK_HOLD_ACTIVE,   /* set when picket unloads; only then are packets dropped */
    PK_HOLD_UNLISTED, /* number of held sockets that did not fit in `held_streams` */
    PK_HOLD_COUNT,
};
