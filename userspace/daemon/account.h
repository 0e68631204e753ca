/*
 * What one user's connections hold. Their sessions' members have an account apart, so that an agent
 * cannot crowd out the request that would kill it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/table.h"

struct account {
    struct account *pool; /* shared by all but root outside a session; null for that one */
    unsigned pending;     /* connections that are no launcher's yet; use account_pending() */
    size_t input;
};

/* It lasts as long as the process. */
struct account *account_of(struct table *accounts, uid_t uid, bool member);
void account_add_pending(struct account *account, int change);
unsigned account_pending(const struct account *account);
/* Closes a descriptor that came from this user, without waiting for it. */
void account_dispose(struct account *account, int *fd);
