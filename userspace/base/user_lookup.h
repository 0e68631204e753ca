/* user_by_uid() in a worker, since a name service can take any time to answer. */
#pragma once

#include "base/user.h"

struct user_lookup;

/*
 * Called once, from workers_serve(), and the look-up is freed afterwards. If `result` is 0, the
 * callback owns `user`. Otherwise `user` is empty, and `error` says why.
 */
typedef void user_lookup_done(void *context, int result, struct user user,
                              const struct error *error);

struct user_lookup *user_lookup_start(uid_t uid, gid_t gid, user_lookup_done *done, void *context);
/* Ends and frees a look-up whose callback has not been called. Do this before workers_stop(). */
void user_lookup_cancel(struct user_lookup *lookup);
/* Blocks until the callback has returned. For start-up and tests. */
void user_lookup_wait(struct user_lookup *lookup);
