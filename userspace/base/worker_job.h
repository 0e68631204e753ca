/* The worker's side of a job. base/worker.h is the caller's side. */
#pragma once

#include "base/confine.h"
#include "base/io.h"
#include "base/pack.h"

/* The request and the socket for the answer take two of a message's descriptors. */
#define WORKER_FDS_MAX (MESSAGE_FDS_MAX - 2)
#define WORKER_PACKET_MAX (32U << 10)
/* After this many packets a job gets less of the CPU and of its caller, so short ones pass it. */
#define WORKER_LONG_JOB_PACKETS 1024
/* The hidden command that runs the fork server, which has its socket as standard input. */
#define WORKER_SERVER_COMMAND "__workers"

/* The first byte of each packet that a worker sends. */
enum worker_packet {
    WORKER_STARTED, /* carries the worker's pidfd */
    WORKER_PART,    /* of a message that goes on in the next packet */
    WORKER_MESSAGE,
    WORKER_RESULT, /* an errno and a sentence */
};

struct worker_job {
    const char *name; /* for errors, as in "the worker that <name> has crashed": "scans files" */
    unsigned allowed; /* enum confine_allowance */
    unsigned deadline_ms; /* the worker is killed after this long */
    /*
     * Runs in the worker, already confined. `fds` are the caller's descriptors, in its order. A
     * negative result and `error` reach the caller's `done`.
     */
    int (*run)(struct unpacker *request, const int *fds, size_t fd_count, struct error *error);
};

/* Defines `static const struct worker_job identifier`, and enters it in the program's table. */
#define WORKER_JOB(identifier, ...)                                                                \
    static const struct worker_job identifier = {__VA_ARGS__};                                     \
    static const struct worker_job *const identifier##_entry                                       \
        __attribute__((used, section("picket_jobs"))) = &identifier

/* Sends the caller one message, with a copy of `fd` unless that is -1. It waits for room. */
int worker_send(const struct buf *message, int fd);

/* Every program that starts workers calls this first in main(). In a worker it never returns. */
void worker_intercept(int argc, char **argv);
