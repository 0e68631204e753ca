/*
 * The other names of the file or socket that an event touched. The kernel guards an inode by every
 * name that a pattern reaches it under, so an exception has to list them all.
 */
#pragma once

#include "event/event.h"
#include "policy/policy.h"

/*
 * Adds those that `image` guards, and gives whether any is new. It scans as a launch would, if the
 * event is this host's; of another host's it knows only that /var/run is /run. `home` may be null.
 */
bool aliases_add(const struct image *image, const struct event *event, const char *home,
                 struct strings *names);
