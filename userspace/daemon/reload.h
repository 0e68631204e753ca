/* Putting a daemon's configured policy and watches in force, at its start and after SIGHUP. */
#pragma once

#include "base/error.h"

/* For the configuration that the daemon started with. Call it until it does not return WAITING. */
int reload_first(struct error *error);
/* Has the configuration read again. An error leaves everything as it was, and is announced. */
void reload_request(void);
void reload_advance(void);
void reload_cancel(void);
