/* Where a sink's batches go. Only the sink's worker calls its transport. */
#pragma once

#include "exporters/sink/protocol.h"

struct batch_line {
    size_t end; /* the offset in `text` after its newline */
    uint64_t session;
    bool kept; /* it is a denial or a finding, which rotation keeps */
};

struct batch {
    struct buf text;
    struct batch_line *lines;
    size_t count;
    size_t done; /* how many lines have been delivered */
};

static inline size_t batch_offset(const struct batch *batch, size_t line)
{
    return line ? batch->lines[line - 1].end : 0;
}

/* The functions other than `deliver` and `close` may be null. */
struct transport {
    size_t batch_bytes;
    /*
     * Sends the lines from `done` on, and counts them there. After a failure it is called again,
     * except that -EPIPE is final and -EMSGSIZE gives up the line at `done`. If it waits for long,
     * it must return once the channel is closed.
     */
    int (*deliver)(struct transport *transport, struct batch *batch, struct error *error);
    /* Makes what was delivered durable, before the cursor moves past it. */
    void (*sync)(struct transport *transport);
    void (*reopen)(struct transport *transport);
    /* Is called about once a second while there is nothing to send. */
    void (*idle)(struct transport *transport);
    void (*close)(struct transport *transport);
};

/*
 * Makes a transport of one kind. `setup` outlasts it, and `channel` is for asking the collector for
 * files. At the daemon's start, a failure stops the daemon; after a restart it is tried again.
 */
typedef int transport_opener(const struct sink_setup *setup, int channel, struct transport **out,
                             struct error *error);
