/*
 * The denials and findings of a log that rotates. Each of the log's files has a hidden one beside
 * it with a copy of those lines, so nothing is parsed. When rotation drops a file, its copy is
 * added to FILE.kept.
 */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* Adds to the copy of the present file. Sets `before` to its earlier size. */
int kept_add(const char *path, struct text data, off_t *before);
/* Takes that back, since the log itself could not be written. */
void kept_take_back(const char *path, off_t before);
/* Call it before the log rotates. Past `limit`, FILE.kept moves to FILE.kept.1. */
int kept_rotate(const char *path, unsigned keep, uint64_t limit);
