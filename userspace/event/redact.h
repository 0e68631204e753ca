/* Takes secrets out of command lines before they reach disk. Time is linear in the input. */
#pragma once

#include "base/text.h"

#define REDACTED "***"

/* Appends `args`, a list of NUL-terminated arguments, masked. The last one always gets its NUL. */
void mask_args(struct buf *out, struct text args);
/* The same for one shell script or command line. */
void mask_script(struct buf *out, struct text script);
/* Whether a variable or option of this name would hold a secret, as API_TOKEN does. */
bool mask_is_secret_name(struct text name);
