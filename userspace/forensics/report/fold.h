/* Long lists of paths, shortened by folder. */
#pragma once

#include "forensics/report/rowset.h"

/* Rows that share a folder, shown as one line. */
struct fold {
    size_t first, count;
    size_t prefix; /* the bytes of the path that they share */
};

/* Groups sorted rows into about `lines` folds, or one a row for SIZE_MAX. Free the result. */
struct fold *fold_paths(struct row *const *rows, size_t count, size_t lines, size_t *folds);
/* Whether the fold is only a folder that was made for the rows after it, and so needs no line. */
bool fold_is_implied(struct row *const *rows, size_t count, struct fold fold);
/* "src/  (12 paths: created, written by cc)", less the first `skip` bytes of the path. */
void fold_describe(struct buf *out, struct row *const *rows, struct fold fold, size_t skip);
