/* The DNS resolvers and search domains of sessions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/session.h"

struct sensor;

/* What one resolv.conf says. */
struct resolvers {
    union pk_address addresses[PK_RESOLVERS_MAX];
    size_t count;
    __u64 search[PK_DNS_SEARCH_MAX]; /* the keys of its search domains, then zeros */
    bool are_hosts;                  /* the file is the collector's own resolv.conf */
};

/* Reads the resolv.conf below `root`. It can block, so a session's is read in a worker. */
void resolvers_read(const uint64_t seed[2], int root, struct resolvers *out);
/* Adds them to those that the session has. */
void resolvers_add(struct pk_session *session, const struct resolvers *resolvers);
/*
 * If the host's resolv.conf has changed, as when a VPN connects, adds its resolvers to the sessions
 * that use it. Otherwise it costs one stat().
 */
void resolvers_follow(struct sensor *sensor);
