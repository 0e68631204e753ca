/* Putting back what is removed from the state folder under a running collector. */
#pragma once

#include "daemon/collector.h"

/* Call it at each tick. It runs journal_tick() too, and announces what either found. */
void repair_state(struct collector *collector);
