/* The files that make each agent run `picket hook`. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"

/* Owned by root and readable by all. It has a folder for each collector and session. */
#define AGENT_HOOKS_FOLDER "/run/picket/hooks"
/* Names the agent whose hooks picket supplied, so that a hook added by hand does nothing. */
#define AGENT_HOOKS_VARIABLE "PICKET_HOOKS"

bool agent_has_hooks(const char *agent);
/* The shell command that runs the hook. A null `state` leaves that to the environment. */
char *agent_hook_command(const char *agent, const char *program, const char *state);
/* Writes one session's files to `folder`, which it makes. */
int agent_hooks_write(const char *agent, const char *command, const char *folder,
                      struct error *error);
/* Appends the options, each NUL-terminated, that give Codex the hooks and its trust in them. */
void agent_hooks_codex_options(const char *command, struct buf *out);

/* Adds the hooks to the agent's system settings, and returns that file's path in `*path`. */
int agent_hooks_install(const char *agent, const char *program, const char **path,
                        struct error *error);
bool agent_hooks_installed(const char *agent);

/* The key by which a settings file of Claude Code or Copilot CLI disables the hooks, or null. */
const char *agent_hooks_disabled_by(const char *path);
