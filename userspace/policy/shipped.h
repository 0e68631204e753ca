/* The packs and profiles of rules/, which the build puts in the binary. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct shipped_file {
    const char *name; /* as `extends` has it */
    const char *path; /* in the repository */
    const unsigned char *text;
    size_t size;
    bool profile;
};

/* Ends with a null name. */
extern const struct shipped_file shipped_files[];

/* Takes any letter case, `_` for `-`, a `-cli` suffix, and an agent's command. Null if none. */
const struct shipped_file *shipped_find(const char *name);
/* Returns a hint for a name that is unknown. The caller frees it. */
char *shipped_suggest(const char *name);
/* Returns the profile of the agent that has this command (a name or a path) or package, or null. */
const char *shipped_agent_for(const char *word);
