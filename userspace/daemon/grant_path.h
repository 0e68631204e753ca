/* The keys by which the kernel knows a granted path: see bpf/lib/grant.h. */
#pragma once

#include "daemon/session.h"

/* A path as a session sees it. It need not exist. */
struct grant_path {
    char *real;
    mode_t mode;     /* 0 if it does not exist */
    char *within;    /* its path within its filesystem */
    uint32_t device; /* of that, as the kernel numbers it */
    bool overlay;
};

/* It looks with the rights of the session's user. Without `follow`, a symbolic link is a file. */
int grant_path_find(struct collector *collector, const struct session *session, const char *path,
                    bool follow, struct grant_path *out, struct error *error);
void grant_path_free(struct grant_path *path);
/* Adds its keys, or with `below` those for all that is in it. */
void grant_add_path(const struct collector *collector, struct grant *grant,
                    const struct grant_path *path, uint8_t access, bool below);

/* The key for an abstract socket's name, or for the last name of a socket's path. */
uint64_t grant_socket_key(const struct collector *collector, const char *name);
/* The key that says that the mask on this real path is lifted. Only the collector reads it. */
uint64_t grant_mask_key(const struct collector *collector, const char *path);
