/*
 * What a record does not say, and the system does. A watched process can make any of these
 * look-ups hang, so each runs with a deadline and may come back empty.
 */
#pragma once

#include "abi/record.h"
#include "base/table.h"
#include "base/text.h"

struct lookups {
    const char *proc;
    uint64_t seed;
    struct table users, build_ids, sightings;
    uint64_t paid_until; /* CLOCK_MONOTONIC: see lookup_run() */
};

void lookups_free(struct lookups *lookups);

/*
 * Runs work(job) on another thread, and waits for a short while. On false the job is no longer the
 * caller's: drop(job) frees it, now or when the work returns.
 */
bool lookup_run(struct lookups *lookups, void (*work)(void *), void (*drop)(void *), void *job);
/* Counts time since `began` (CLOCK_MONOTONIC) against the share that look-ups may take. */
void lookup_charge(struct lookups *lookups, uint64_t began);

/* Empty if the user has no name. Valid until lookups_free(). */
struct text lookup_user(struct lookups *lookups, uint32_t uid);

struct executable {
    uint32_t pid;
    uint64_t inode;
    uint64_t time; /* of the exec, since 1970 */
    struct text path;
    uint64_t session; /* since each may have its own mounts */
};

/* In hex, or empty. Valid until the next call. */
struct text lookup_build_id(struct lookups *lookups, const struct executable *executable);

struct proc_entry {
    char *folder;
    struct buf name, path, cwd, args;
    bool args_cut;
};

/* Null if the process has gone, or if its pid is another's now. */
struct proc_entry *lookup_process(struct lookups *lookups, const struct pk_process *process);
void proc_entry_free(struct proc_entry *entry);
DEFINE_CLEANUP(struct proc_entry *, proc_entry_free)
