/* Sends lines to a log file, which the collector opens and rotates. */
#pragma once

#include "exporters/sink/exporter/transport.h"

int file_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                        struct error *error);
