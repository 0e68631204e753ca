/*
 * Classifies each process as work or housekeeping, by what the kernel reports: its role, its parent
 * and its executable. Memory is bounded, and a process that was forgotten counts as work.
 */
#pragma once

#include "base/table.h"
#include "event/event.h"

enum actor_kind {
    ACTOR_WORK,
    ACTOR_AGENT,
    ACTOR_HELPER,  /* a probe that the agent runs for itself, such as its own git */
    ACTOR_WRAPPER, /* a shell or a sandbox, which is there to start something else */
    ACTOR_HOOK,
    ACTOR_KINDS,
};

struct actor {
    enum actor_kind kind;
    uint64_t job;    /* the exec id of the ancestor that the agent started */
    uint64_t parent; /* the parent's key in the tables */
    bool root;       /* it is that ancestor */
    bool own;        /* no call asked for it, and its ancestors are all helpers or wrappers */
    bool in_shell;   /* it is a shell, or descends from one */
    bool as_agent;   /* it is the agent, or the agent's executable as the agent runs it */
    bool bubblewrap;
    bool has_sandbox; /* bubblewrap descends from it, so it may clean up after that */
    bool env_script;  /* env, about to start a script's interpreter */
    bool listed;      /* for the caller's use */
};

/* Zero is a valid empty one. */
struct actors {
    struct table young, old; /* by process, and by exec id for forks that make no exec */
    char *agent;             /* its executable, or null */
};

/*
 * Returns the event's actor, which is valid until the next call. `untrusted` means that the session
 * could have supplied an exec's program, which then counts as work whatever its name.
 */
struct actor *actors_add(struct actors *actors, const struct event *event, bool untrusted);
void actors_free(struct actors *actors);

/* Whether an executable lies in one of the system's own folders. */
bool program_is_system(const char *path);

static inline bool name_is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}
