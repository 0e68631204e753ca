/* Tasks that wait in holding sessions, or that the kernel has halted for the collector. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Puts the tasks that are in watched cgroups already in their holding sessions. */
void pending_gather(void);
/* Gives the members of holding sessions their own sessions, and wakes those that were halted. */
void pending_settle(void);
/* Whether members of this holding session wait for a worker, or for 0 any tasks do. */
bool pending_is_busy(uint64_t holding);
/* Gives up those preparations. */
void pending_cancel(void);
