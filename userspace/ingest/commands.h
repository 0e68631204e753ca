/* Finds a tool call's command in the arguments of the shell that an agent wrapped around it. */
#pragma once

#include "base/text.h"

/* Appends the words alone: no quoting, one space between, and no "< /dev/null". */
void command_words(struct buf *out, struct text command);
/* Whether `words` has `wanted` as whole words. With `prefix`, its end may fall inside one. */
bool words_contain(struct text words, struct text wanted, bool prefix);
