/* Whose home `~` is in a container, from texts that its image chose. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* What a user namespace calls a uid, given its uid_map; or -1. */
uid_t uid_in_namespace(const char *map, uid_t uid);
/* The home in the first line for `uid`, if that is an absolute path; else null. The caller frees
 * it. */
char *passwd_home(struct text passwd, uid_t uid);
