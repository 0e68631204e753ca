/* The sensor's upkeep: warnings of its trouble, and on compat the responder's replacement. */
#pragma once

#include "daemon/core/waiter.h"

/* Runs sensor_maintain(), and acts on the trouble that it reports. */
void responder_maintain(void);
/* Whether files are unguarded, because no responder has all its marks. */
bool responder_is_down(void);
/* Returns WAITING while a new responder is being given its marks. */
int responder_await(struct waiter *waiter);

/*
 * Announcing trouble that can come in floods. Repeats are announced ever more seldom, together,
 * and none is dropped.
 */

/* Notes bits of enum sensor_trouble, and announces those that are due, or all when stopping. */
void warnings_add(unsigned trouble, const char *cause);
