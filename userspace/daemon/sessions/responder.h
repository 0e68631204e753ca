/* The sensor's upkeep, and on compat the replacement of a responder that has died. */
#pragma once

#include "daemon/core/waiter.h"

/* Runs sensor_maintain(), and acts on the trouble that it reports. */
void responder_maintain(void);
/* Whether files are unguarded, because no responder has all its marks. */
bool responder_is_down(void);
/* Returns WAITING while a new responder is being given its marks. */
int responder_await(struct waiter *waiter);
