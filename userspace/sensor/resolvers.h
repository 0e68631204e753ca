/* Keeping sessions' resolvers in step with the host's resolv.conf, as when a VPN connects. */
#pragma once

#include <stdbool.h>

struct sensor;

/* Whether a session with this root folder reads the collector's own resolv.conf. */
bool resolvers_are_hosts(int root);
/* Costs one stat() unless the file has changed. */
void resolvers_follow(struct sensor *sensor);
