/*
 * What a launcher would say of a session, read from its first process instead. Workers do the
 * reading, since a process or a container can make it block, so these calls may return WAITING.
 */
#pragma once

#include "daemon/sessions/session.h"
#include "daemon/watch/process.h"

/*
 * Adds the command, folders, variables and identity of a process to `spec`, and makes a draft of
 * it. `own` is the policy that the session chose. The session is the process's user's if `owner`
 * is null.
 */
int process_context_draft(const struct process *process, const struct user *owner,
                          struct session_spec *spec, const struct policy *own,
                          struct waiter *waiter, struct session **out, struct error *error);

/* Which container, unit or pod a cgroup is. It borrows from the waiter. */
struct cgroup_owner {
    struct text workload; /* as workload_pack() writes it */
    const char *opaque;   /* as in struct container */
    bool opaque_claimed;
};

int process_context_identify(const char *cgroup, struct waiter *waiter, struct cgroup_owner *out,
                             struct error *error);
