/* Checks a log or a topic, which has numbers and checkpoints but no hashes. */
#pragma once

#include "forensics/source/source.h"
#include "journal/verify.h"

/* With a key and a session, open the source with `checkpoints`. Faults are counted in `result`. */
int verify_copy(struct source *source, struct verification *result, struct error *error);
