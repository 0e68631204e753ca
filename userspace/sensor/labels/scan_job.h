/* The worker's job that runs policy_scan(), and the messages that it sends to the collector. */
#pragma once

#include "base/worker.h"
#include "policy/scan/scan.h"
#include "sensor/resolvers.h"

/* Where a policy is looked for. */
struct guard_request {
    const struct user *user;
    int root;              /* the session's root folder */
    const char *search[3]; /* as in struct scan_request */
    bool read_resolvers;   /* also read the resolv.conf below `root`, for sensor_session_add() */
};

enum scan_message_type {
    SCAN_MESSAGE_FIND,
    SCAN_MESSAGE_STEP,
    SCAN_MESSAGE_END, /* the last message of a scan that succeeded */
};

/* Its strings and its descriptor are borrowed from the worker's message. */
struct scan_message {
    enum scan_message_type type;
    struct scan_find find;
    struct scan_step step;
    struct scan_report report; /* with SCAN_MESSAGE_END, like `resolvers` */
    struct resolvers resolvers;
};

/* `call` has the caller's callbacks and their context. */
struct worker *scan_job_start(const struct compiled_policy *compiled,
                              const struct guard_request *request, struct worker_call call);
/* Returns -EBADMSG unless the message is well formed, and `fd` is the kind of file that it says. */
int scan_message_unpack(struct unpacker *in, int fd, struct scan_message *out, struct error *error);
