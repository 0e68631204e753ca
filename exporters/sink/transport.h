/* Where a sink's batches go. After it is made, only the sink's thread calls it. */
#pragma once

#include <stdatomic.h>

#include "exporters/sink/sink.h"

struct batch_line {
    size_t end; /* in `text`, after its newline */
    uint64_t session;
    bool outlasts; /* a denial or a finding, which rotation keeps */
};

struct batch {
    struct buf text;
    struct batch_line *lines;
    size_t count;
    size_t done; /* the lines that have been delivered */
};

static inline size_t batch_offset(const struct batch *batch, size_t line)
{
    return line ? batch->lines[line - 1].end : 0;
}

/* Its members other than `deliver` and `close` may be null. */
struct transport {
    size_t batch_bytes;
    const atomic_bool *stopping;
    /* In the sink's thread, before all else. */
    int (*start)(struct transport *transport, struct error *error);
    /*
     * Sends the lines from `done` on and counts them there. After a failure it is called again,
     * except that -EPIPE is final and -EMSGSIZE gives up the line at `done`.
     */
    int (*deliver)(struct transport *transport, struct batch *batch, struct error *error);
    /* Makes what was delivered durable, before the cursor says so. */
    void (*sync)(struct transport *transport);
    void (*reopen)(struct transport *transport);
    /* About once a second while there is nothing to send. */
    void (*idle)(struct transport *transport);
    void (*close)(struct transport *transport);
};

int file_transport_open(const struct sink_options *options, struct transport **out,
                        struct error *error);
/* For SINK_DESCRIPTOR and SINK_STDOUT. It does not touch the descriptor, which might block. */
struct transport *stream_transport_open(const struct sink_options *options);
int kafka_transport_open(const struct kafka_options *options, struct transport **out,
                         struct error *error);

/* Appends all of `data` to a file, or takes back what it did append. */
int append_whole(int fd, struct text data);
