/* The secrets in a session's environment at launch. Only their names are recorded. */
#pragma once

#include "base/buf.h"

/*
 * Appends the names, each NUL-terminated, of the variables that seem to hold a secret. They become
 * the start event's list `secret_variables`. It appends at most 64 names of up to 128 bytes.
 */
void ingest_secret_variables(char *const *environment, struct buf *out);
