/*
 * The relay to which the kernel sends members' connects to nscd. It passes on questions about
 * accounts, services and netgroups. On any other it hangs up, and the C library then does the
 * look-up itself. For a host that means a DNS query, which the hooks evaluate.
 */
#pragma once

#include <stdbool.h>

struct sensor;

bool nscd_is_present(void);
/* Keeps the relay open for as long as the host has nscd. It may start a thread. */
void nscd_follow(struct sensor *sensor);
void nscd_close(struct sensor *sensor);
