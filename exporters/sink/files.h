/*
 * The files that the collector opens for one sink, since the exporter has the rights to none of
 * them: the journal's segments, a log and its rotated files, and Kafka's certificates and keys.
 */
#pragma once

#include "exporters/sink/protocol.h"

struct sink_files;

/* It borrows `setup`. The descriptor in the options stays the caller's. */
int sink_files_open(const struct sink_setup *setup, struct sink_files **out, struct error *error);
void sink_files_free(struct sink_files *files);

/*
 * Answers a request from ASK_SEGMENTS on, with bytes in `answer` or with a descriptor in `fd`,
 * which the caller closes. Returns -EPERM if the sink's options do not imply what is asked for.
 */
int sink_files_serve(struct sink_files *files, const struct sink_request *request,
                     struct buf *answer, int *fd, struct error *error);
