/* A process as /proc shows it. This describes outsiders, and members whose exec record was lost. */
#pragma once

#include "ingest/fetch.h"
#include "ingest/host.h"

bool procfs_exists(const char *proc, uint32_t pid);
/* Starts a fetch in the queue of `owner`. Returns null if no process has that pid. */
struct fetch *procfs_start(struct fetches *fetches, uint32_t owner, const char *proc,
                           const struct pk_process *process);
/*
 * Fills in `out` from a fetch that is done, borrowing its texts. The arguments are not redacted.
 * Returns false if the process had exited, or has made another exec since. Checking that means a
 * search of all members, so the time is limited, in the account `paid_until`.
 */
bool procfs_describe(const struct fetch *fetch, const struct ingest_host *host,
                     uint64_t *paid_until, struct event_process *out);
