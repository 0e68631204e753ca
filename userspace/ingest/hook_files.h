/* Which files a call of an agent's built-in tool names, and what it does with each. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Appends the files in the form of `files` in struct hook. */
void hook_list_files(const char *tool, const json_t *input, struct buf *out);
/* Returns the patch if the call is to a patch tool, and otherwise null. */
const char *hook_patch_text(const char *tool, const json_t *input);
