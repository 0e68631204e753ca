/* What `picket run --allow` shares with `picket allow`. */
#pragma once

#include "base/buf.h"

/* Adds a word to a request. A path is made absolute, and a URL stands for its host. */
void allow_put_word(struct buf *request, const char *word);
