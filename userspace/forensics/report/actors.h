/*
 * What each process is to the task. This rests on what the kernel says: the role, the parent and
 * the executable. Memory is bounded, and a process that was forgotten counts as work.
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
    uint64_t job;    /* the image of its ancestor that the agent started */
    uint64_t parent; /* its key */
    bool root;       /* it is that ancestor */
    bool own;        /* no tool call asked for it, and only helpers and wrappers lead to it */
    bool in_shell;   /* it is a shell, or a shell leads to it */
    bool as_agent;   /* it is the agent, or the agent's executable as the agent runs it */
    bool bubblewrap;
    bool has_sandbox; /* it leads to bubblewrap, and may clear up after it */
    bool env_script;  /* env, about to start a script's interpreter */
    bool listed;      /* the caller's */
};

/* Zero is a valid empty one. */
struct actors {
    struct table young, old; /* by process, and by image for the forks that make no exec */
    char *agent;             /* its executable, or null */
};

/*
 * Gives the event's actor, which lasts until the next call. `planted` says of an exec that the
 * session could have supplied the program, which then counts as work whatever it is called.
 */
struct actor *actors_add(struct actors *actors, const struct event *event, bool planted);
void actors_free(struct actors *actors);
