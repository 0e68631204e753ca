/*
 * A sink's thread in the collector. It answers the requests of the sink's worker in the exporter,
 * and gets a new worker when that one is gone. It trusts nothing that the worker sends. Whatever
 * may block on the exporter or on a sink's files happens here, and so delays only this sink.
 */
#pragma once

#include "exporters/sink/cursor.h"
#include "exporters/sink/queue.h"

struct proxy;

/* As sink_start(). */
int proxy_start(const struct journal_view *view, const struct sink_options *options,
                struct proxy **out, struct error *error);
struct sink_queue *proxy_queue(const struct proxy *proxy);
const struct cursor *proxy_cursor(const struct proxy *proxy);
/* Waits up to `wait_ms` for the thread. If it has not ended by then, it frees the proxy itself. */
void proxy_stop(struct proxy *proxy, unsigned wait_ms);
