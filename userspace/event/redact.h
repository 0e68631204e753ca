/* Redacts secrets in command lines before they reach disk. The time is linear in the input. */
#pragma once

#include "base/text.h"

#define REDACTED "***"

/* Appends the NUL-terminated arguments in `args`, redacted. The last one always gets its NUL. */
void redact_args(struct buf *out, struct text args);
/* The same for one shell script or command line. */
void redact_script(struct buf *out, struct text script);
/* Whether a variable or option of this name would hold a secret, as API_TOKEN does. */
bool redact_is_secret_name(struct text name);
