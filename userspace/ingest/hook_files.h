/* Which files a call of an agent's built-in tool names, and what it does with each. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Appends them as struct hook's `files`. */
void hook_list_files(const char *tool, const json_t *input, struct buf *out);
/* The text of a patch tool's call, or null. */
const char *hook_patch_text(const char *tool, const json_t *input);
