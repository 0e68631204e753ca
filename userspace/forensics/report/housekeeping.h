/* The programs that agents run and the files that they keep for themselves, beside the task. */
#pragma once

#include "base/text.h"

/* These three take an executable's path, and are true only for the system's own copy. */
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

static inline bool path_is_within(const char *path, const char *folder)
{
    return folder && starts_with(path, folder) && strchr("/", path[strlen(folder)]);
}
