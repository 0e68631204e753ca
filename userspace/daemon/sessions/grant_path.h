/* The keys by which the kernel knows a granted path: see bpf/lib/grant.h. */
#pragma once

#include "daemon/sessions/session.h"

/* A path as a session sees it. It need not exist. */
struct grant_path {
    char *real;
    mode_t mode;     /* 0 if it does not exist */
    char *within;    /* its path within its filesystem */
    uint32_t device; /* of that, as the kernel numbers it */
    bool overlay;
};

/*
 * A worker looks with the rights of the session's user, so it may return WAITING. Without
 * `follow`, a symbolic link stands for itself.
 */
int grant_path_find(const struct session *session, const char *path, bool follow,
                    struct waiter *waiter, struct grant_path *out, struct error *error);
void grant_path_free(struct grant_path *path);
/* Adds the path's keys to the grant, or with `below` the keys for all that is in the folder. */
void grant_add_path(struct grant *grant, const struct grant_path *path, uint8_t access, bool below);

/* The key for an abstract socket's name, or for the last name of a socket's path. */
uint64_t grant_socket_key(const char *name);
/* The key that says that the mask on this real path is lifted. Only the collector reads it. */
uint64_t grant_mask_key(const char *path);
