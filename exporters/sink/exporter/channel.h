/*
 * A sink worker's end of its socket to the collector. Once the collector has stopped the sink,
 * every ask returns -ECANCELED.
 */
#pragma once

#include "exporters/sink/protocol.h"

/* Sends a request that has no reply. */
void channel_tell(int channel, const struct sink_request *request);
/* Returns the reply's result, and appends its bytes to `answer` unless that is null. */
int channel_ask(int channel, const struct sink_request *request, struct buf *answer,
                struct error *error);
/* Returns the reply's descriptor. */
int channel_ask_fd(int channel, enum request_kind kind, uint64_t number, struct error *error);
/* Whether the collector has stopped the sink. It does not block. */
bool channel_is_closed(int channel);
