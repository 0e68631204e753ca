/* The names of users. NSS can load modules and ask servers, so a worker looks each name up. */
#pragma once

#include "base/text.h"

struct user_names *user_names_new(void);
void user_names_free(struct user_names *names);

/*
 * Returns false while the look-up is under way, and starts it if necessary. `name` is empty then,
 * and also if the user has no name. It stays valid until user_names_free().
 */
bool user_names_get(struct user_names *names, uint32_t uid, struct text *name);
