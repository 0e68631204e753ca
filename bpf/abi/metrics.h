/* The address on which the daemon serves metrics. Members may not connect to it. */
#pragma once

#include "abi/types.h"

struct pk_metrics_port {
    union pk_address address;
    __u32 net_namespace;
    __u32 port; /* 0 while the daemon serves no metrics */
};
PK_ASSERT_SIZE(struct pk_metrics_port, 24);
