/* A sink's thread in the exporter. It turns the journal's blocks into lines, and delivers them. */
#pragma once

/* Returns when the collector has stopped the sink, or the sink has given up. */
void sink_worker_run(int channel);
