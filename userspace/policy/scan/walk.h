/* Follows the pattern tree down the filesystem. */
#pragma once

#include "policy/scan/scanner.h"

/* Notes why a file could not be opened. Returns a negative errno if the scan cannot go on. */
int scan_note_failure(struct scanner *scanner, int failure, const struct path_handle *handle,
                      const struct pk_set *nodes);
/* Reports a file, or a folder and what the patterns name in it. */
int scan_visit(struct scanner *scanner, const struct path_handle *handle,
               const struct visit *visit);
