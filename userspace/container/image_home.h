/* Finds the home folder of a container's user, from files that its image supplies. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* Returns the id of `uid` inside the user namespace that has this uid_map, or -1. */
uid_t uid_in_namespace(const char *map, uid_t uid);
/* Returns the home in the first entry for `uid` if it is absolute, or null. The caller frees it. */
char *passwd_home(struct text passwd, uid_t uid);
