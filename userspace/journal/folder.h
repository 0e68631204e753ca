/* Finds a journal's folder and lists its segments. */
#pragma once

#include "base/error.h"
#include "journal/format.h"

/*
 * `*path`, which the caller frees, is a state folder, a journal folder or a file. For a folder,
 * this opens the journal's and sets `*path` to it. For a file, it leaves both as they are.
 */
int journal_locate(char **path, int *folder, struct error *error);
/* Reopens `*folder` if the writer has had to make a new one at `path`. */
void journal_follow_folder(const char *path, int *folder);
/* Sets an error that says why `path` cannot be read, and what to do about it. */
int journal_refuse(int code, const char *path, struct error *error);

/* A segment is named by the number of its first block. Returns `out`. */
char *segment_name(uint64_t block, char out[SEGMENT_NAME_SIZE]);
/* Returns a descriptor for reading, or a negative errno. */
int segment_open(int folder, uint64_t block);
/* Lists the segments' numbers in rising order. The caller frees the array. */
int segments_list(int folder, uint64_t **segments, size_t *count);
/* Adds the sizes of all segments to `*total`, and of those before `segment` to `*before`. */
void segments_measure(int folder, uint64_t segment, uint64_t *before, uint64_t *total);
