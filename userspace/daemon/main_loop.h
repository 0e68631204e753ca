/* The collector's event loop. */
#pragma once

#include "base/error.h"

/* Blocks the signals that the loop takes. Call it before any thread starts. */
int main_loop_open(struct error *error);
/* Serves the rings, the sensor and the workers. */
int main_loop_listen(struct error *error);
/* One turn that serves only those, for waits during start-up and shutdown. */
void main_loop_turn(unsigned most_ms);
/* Runs until `collector.stopping` is set. */
void main_loop_run(void);
