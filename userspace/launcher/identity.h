/* Whom the command runs as, and what is opened in their name. */
#pragma once

#include <stdbool.h>

#include "base/strings.h"
#include "base/user.h"

struct identity {
    struct user user;
    bool changes; /* the launcher is root, and the command is not to be */
    /* NAME=VALUE for each variable that policies read and that sudo has dropped. */
    struct strings dropped;
};

/* Picks the user `name`, or else sudo's caller, or else the caller, and sets the environment. */
int identity_choose(const char *name, struct identity *out, struct error *error);
void identity_free(struct identity *identity);
/* Becomes the user permanently. */
int identity_assume(const struct identity *identity, struct error *error);
/* Opens --log for appending, with the user's rights. Call it before any other file is open. */
int identity_open_log(const struct identity *identity, const char *path, struct error *error);
