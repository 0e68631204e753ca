/*
 * The relay to which the kernel sends members' connects to nscd. It passes on questions about
 * accounts, services and netgroups. On any other it hangs up, and the C library then looks the
 * thing up itself: a host over port 53, where the query is judged.
 */
#pragma once

#include <stdbool.h>

struct sensor;

bool nscd_is_present(void);
/* Opens the relay once the host has nscd, and closes it when that goes. It may start a thread. */
void nscd_follow(struct sensor *sensor);
void nscd_close(struct sensor *sensor);
