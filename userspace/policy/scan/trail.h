/*
 * What a scan looked at. Going over it again costs a tenth of the scan, and tells whether a new
 * scan would find just the same.
 */
#pragma once

#include "base/table.h"
#include "base/user.h"
#include "policy/scan/path_handle.h"

/* Zero is an empty one. */
struct trail {
    struct trail_folder **folders; /* each after the one above it */
    size_t count;
    struct table by_path;
    size_t names;
    bool unsure; /* too long to keep, or something changed while the scan ran */
};

/* `fact` is the entry's handle.fact, or a negative errno. */
void trail_note_entry(const struct path_handle *folder, const char *name, int64_t fact);
void trail_note_listing(const struct path_handle *folder);
/* Whether all is as it was, for `user` below the folder `root`. */
bool trail_holds(const struct trail *trail, const struct user *user, int root);
void trail_free(struct trail *trail);
