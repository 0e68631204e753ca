/*
 * The arguments of running processes. Reading /proc/PID/cmdline waits for locks that the process
 * can hold for as long as it likes, so a worker reads it.
 */
#pragma once

#include "daemon/sessions/session.h"
#include "daemon/watch/process.h"

/* Appends the first `most` bytes of a list in /proc, with a NUL at the end. It can block. */
int arguments_read_file(int folder, const char *name, size_t most, struct buf *out);
/* Returns the argument that names the script that the process runs, or null. */
const char *arguments_find_script(int folder, struct text arguments);

/*
 * Has one worker read the arguments of the processes that lack `is_halted`, once for each waiter.
 * It returns WAITING or 0: what could not be read is left out. `out` borrows from the waiter, and
 * is for table_free_values().
 */
int arguments_fetch(const struct process *processes, size_t count, struct waiter *waiter,
                    struct table *out);

/*
 * Tells the kernel and detect which program a member runs, and gives its threads their role.
 * `fetched` is from arguments_fetch().
 */
void arguments_describe(const struct process *process, const struct table *fetched,
                        const struct session *session);
