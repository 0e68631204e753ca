/* The answer of `picket why`, as text or JSON. */
#pragma once

#include "forensics/advise/why.h"

void why_write_text(struct buf *out, const struct why *why);
/* One object, with no newline. */
void why_write_json(struct buf *out, const struct why *why);
