/* Follows the pattern tree down the filesystem. */
#pragma once

#include "policy/scan/scanner.h"

/* Opens scanner->root and visits it. Returns 1, or 0 if the root is remote, or a negative errno. */
int scan_walk(struct scanner *scanner);
/* Reports a file, or a folder and what the patterns name in it. */
int scan_visit(struct scanner *scanner, const struct path_handle *handle,
               const struct visit *visit);
