/* The relay socket to which members' connects to nscd are redirected: see hooks/nscd.h. */
#pragma once

#include "abi/types.h"

#define PK_SOCKET_PATH_MAX 108

struct pk_nscd_relay {
    __u64 rule; /* pk_rule_key() of the rule that denies nscd's socket; 0 while there is no relay */
    __u8 path[PK_SOCKET_PATH_MAX];
    __u32 unused;
};
