/* What the agents do for themselves, beside the task: the programs they run, the files they keep.
 */
#pragma once

#include "base/mem.h"
#include "base/text.h"

/* These three take an executable's path, and hold only for the system's own copy. */
bool program_is_system(const char *path);
bool program_is(const char *path, const char *name);
bool program_is_shell(const char *path);
/* Whether agents run it to learn about the machine or the repository. */
bool program_is_probe(const char *path);
/* Whether `path` is the agent's executable `agent`, or a companion that is installed beside it. */
bool program_is_agents(const char *path, const char *agent);

/* Whether `path` is where `agent` keeps its state. `moved` is its relocated folder, or null. */
bool path_is_state(struct text agent, struct text home, const char *moved, const char *path,
                   bool folder);
/* The one piece of state that Claude Code has a shell write. */
bool path_is_shell_snapshot(const char *path);
/* Whether `path` is one of the files in /proc with which a process sets itself up. */
bool path_is_process_setting(const char *path);

/* A terminated copy, to be freed. */
static inline char *string_of(struct text text)
{
    return xmemdup(text.size ? text.data : "", text.size);
}

static inline bool path_is_within(const char *path, const char *folder)
{
    return folder && starts_with(path, folder) && strchr("/", path[strlen(folder)]);
}
