/* Where the daemon serves its metrics, which members may not read. */
#pragma once

#include "abi/types.h"

struct pk_metrics_port {
    union pk_address address;
    __u32 net_namespace;
    __u32 port; /* 0 while it serves none */
};
PK_ASSERT_SIZE(struct pk_metrics_port, 24);
