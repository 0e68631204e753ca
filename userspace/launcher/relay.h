/* Makes the launcher stand in for its child: signals go down, stops and the exit status come up. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/*
 * A signal does not say whether it was sent to a process or to its group, and the launcher must
 * pass on only the first kind. The sentinel is an idle process in the same group, so a signal that
 * it also receives was sent to the group. It is newer, so the kernel signals it first.
 */
struct sentinel {
    pid_t pid;
    int channel;
    unsigned questions;
};

struct relay {
    pid_t child;
    int signals; /* readable when relay_step() has work */
    struct sentinel sentinel;
    sigset_t original_mask;
    uint64_t ended;   /* when, by clock_ms(); or 0 */
    bool interrupted; /* SIGINT or SIGTERM came after that */
    int status;       /* the child's wait status */
};

/* Blocks every signal. */
int relay_start(struct relay *relay, pid_t child, struct error *error);
void relay_step(struct relay *relay);
/* Lets signals act on the launcher again. */
void relay_stop(struct relay *relay);
/* Returns the child's exit status, or dies by its signal. */
int relay_exit_status(const struct relay *relay);
