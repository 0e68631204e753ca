/* Sends lines to a descriptor that someone else opened: a file that others append to, or a pipe. */
#pragma once

#include "exporters/sink/exporter/transport.h"

int stream_transport_open(const struct sink_setup *setup, int channel, struct transport **out,
                          struct error *error);

/* Appends all of `data` to a file. On failure it takes back the part that it did append. */
int append_whole(int fd, struct text data);
