/*
 * A signal does not say whether it was sent to a process or to its group, and the launcher must
 * pass on only the first kind. The sentinel is an idle process in the same group, so a signal that
 * it also receives was sent to the group. It is newer than the launcher, so the kernel signals it
 * first.
 */
#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>
#include <sys/types.h>

struct sentinel {
    pid_t pid;
    int channel;
    unsigned questions;
};

/* Call it with every signal blocked. */
int sentinel_start(struct sentinel *sentinel, pid_t child);
/* Whether the sentinel received this signal too. It then forgets the signal. */
bool sentinel_saw(struct sentinel *sentinel, const struct signalfd_siginfo *signal);
/* While `on`, the sentinel continues the stopped launcher once the child runs again. */
void sentinel_follow_child(struct sentinel *sentinel, bool on);
void sentinel_stop(struct sentinel *sentinel);
