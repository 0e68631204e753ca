/*
 * Rotates a log, and keeps its denials and findings. Each of the log's files has a hidden file
 * beside it with a copy of those lines, so nothing is parsed. When rotation drops a file, its copy
 * is appended to FILE.kept.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define LOG_MODE 0640

/* Opens the copy that belongs to the log's present file, for appending. */
int rotation_open_copy(const char *path);
/* Moves FILE to FILE.1, and so on. If FILE.kept has `limit` bytes, it moves to FILE.kept.1. */
int rotation_run(const char *path, unsigned keep, uint64_t limit, struct error *error);
