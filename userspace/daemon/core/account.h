/*
 * What one user's connections hold, and how often they ask. The members of the user's sessions
 * have a separate account, so that an agent cannot crowd out the request that would kill it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ACCOUNT_REQUESTS_PER_SECOND 100
#define ACCOUNT_REQUEST_BURST 300

struct account {
    struct account *pool; /* shared by every account but root's outside sessions, which has none */
    unsigned pending;     /* connections that are not a launcher's; use account_pending() */
    size_t input;
    uint64_t paid_until; /* by clock_ms(): see account_take_request() */
};

/* The account lasts as long as the process. */
struct account *account_of(uid_t uid, bool member);
void account_add_pending(struct account *account, int change);
unsigned account_pending(const struct account *account);
/* Counts one request, unless that would pass the rate. Root outside a session has no limit. */
bool account_take_request(struct account *account);
/* Closes a descriptor that came from this user, without waiting for it. */
void account_dispose(struct account *account, int *fd);
