/*
 * A signal does not say whether it was sent to a process or to its group, and the launcher must
 * pass on only the first kind. The witness is an idle process in the same group: what reaches it
 * too was sent to the group. Being newer than the launcher, it is signalled first.
 */
#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>
#include <sys/types.h>

struct witness {
    pid_t pid;
    int channel;
    unsigned questions;
};

/* Call it with every signal blocked. */
int witness_start(struct witness *witness, pid_t child);
/* Whether it got this signal too. It then forgets it. */
bool witness_saw(struct witness *witness, const struct signalfd_siginfo *signal);
/* While `on`, it continues the launcher if the child is not stopped. */
void witness_watch(struct witness *witness, bool on);
void witness_stop(struct witness *witness);
