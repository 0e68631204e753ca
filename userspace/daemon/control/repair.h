/* Putting back what is removed from the state folder under a running collector. */
#pragma once

#include <stdbool.h>

/* Call it at each tick. It runs journal_tick() too, and announces what either found. */
void repair_state(void);
/* Whether the folder lacks something that could not be made again. */
bool repair_has_failed(void);
/* Whether another collector has the folder now, and with it the kernel's state. */
bool repair_is_displaced(void);
