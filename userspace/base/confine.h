/* Giving up privileges for good, in a process that has one thread. */
#pragma once

#include "base/error.h"
#include "base/user.h"

/* The uid and gid of `nobody`, which owns no file. */
#define NOBODY_ID 65534

enum confine_allowance {
    CONFINE_READS = 1 << 0,   /* opening files for reading, listing folders, reading links */
    CONFINE_LOGS = 1 << 1,    /* flushing and truncating the files that it has open for writing */
    CONFINE_SOCKETS = 1 << 2, /* outgoing connections */
    CONFINE_THREADS = 1 << 3,
    CONFINE_PROCESSES = 1 << 4, /* opening any process's files in /proc, with CONFINE_READS */
};

/*
 * Takes the user's rights to files and no others: no capability, no new privilege, no core dump and
 * no tracing. The real and saved uid become nobody's, so that the user cannot signal the process.
 * A null user is nobody. A process that is not root keeps its ids.
 *
 * For root it also becomes nobody, but with CONFINE_READS in `allowed` it keeps
 * CAP_DAC_READ_SEARCH. With CONFINE_PROCESSES it keeps that and CAP_SYS_PTRACE, whoever the user
 * is.
 */
int confine_rights(const struct user *user, unsigned allowed, struct error *error);

/*
 * Installs a seccomp filter. The process may compute and use the descriptors that it has, and do
 * what `allowed` adds, in bits of enum confine_allowance. Other system calls fail with EPERM.
 */
int confine_system_calls(unsigned allowed, struct error *error);
