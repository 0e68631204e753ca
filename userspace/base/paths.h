#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define DEFAULT_STATE "/var/lib/picket"
/* Set for the command, so that a nested run and `picket hook` find their collector. */
#define STATE_VARIABLE "PICKET_STATE"

static inline const char *state_default(void)
{
    const char *state = getenv(STATE_VARIABLE);

    return state && *state ? state : DEFAULT_STATE;
}

/* Takes the next name off `*path`, skipping slashes. Returns false at the end. */
bool path_next(const char **path, struct text *name);
/* Returns "FOLDER/NAME". The caller frees it. */
char *path_join(const char *folder, const char *name);
/* Returns the absolute path without `.`, `..` or repeated slashes. It looks at no file. */
char *path_plain(const char *path);

/* A path that leads to what a descriptor is open on. */
#define FD_PATH_SIZE 64
static inline char *fd_path(char out[static FD_PATH_SIZE], int fd)
{
    snprintf(out, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return out;
}
