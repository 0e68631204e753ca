/* The sinks of the daemon's configuration. */
#pragma once

#include "exporters/sink/sink.h"

int sinks_start(struct error *error);
/* `index` is the sink's place in the configuration. */
void sinks_status(size_t index, struct sink_status *out);
void sinks_reopen(void);
/* Makes their cursors again, where those are gone. */
int sinks_restore_cursors(struct error *error);
/* Announces those that began or ceased to fail. */
void sinks_check(void);
/* Stops the logs of runs too. */
void sinks_stop(void);
