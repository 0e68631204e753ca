/*
 * Resolves paths below a root folder one name at a time, so that no call waits on a server,
 * triggers an automount, opens a FIFO or follows a link out of that root.
 */
#pragma once

#include <sys/stat.h>

#include "base/mountinfo.h"

struct path_handle {
    int fd;     /* O_PATH, or -1 */
    char *real; /* its path below the root, with no link in it; empty for the root */
    mode_t mode;
    nlink_t links;
    dev_t device;
    ino_t inode;
    uint64_t mount;
    unsigned steps; /* after path_handle_resolve(): the names that it looked up */
};

/* Callbacks for each step of path_handle_resolve(). A negative errno from either ends it. */
struct path_handle_observer {
    int (*looking)(const struct path_handle *folder, const char *name, void *context);
    int (*following)(const struct path_handle *link, const char *body, void *context);
    void *context;
};

#define AUTO_HANDLE(name) CLEANUP(path_handle_free) struct path_handle name = {.fd = -1}

void path_handle_free(struct path_handle *handle);

/*
 * These return -EREMOTE for a remote mount and -EXDEV for one of the kernel's, with out->real set.
 * The caller frees the handle even after a failure.
 */
int path_handle_root(struct mounts *mounts, int root, struct path_handle *out);
/* Opens a folder's entry without following a link. `name` may be a path with no link in it. */
int path_handle_entry(struct mounts *mounts, const struct path_handle *folder, const char *name,
                      struct path_handle *out);
/*
 * Follows every link in a path below `root`. `holder` becomes the folder that holds the result,
 * or with -ENOENT the last that exists; it may be left without a descriptor. -E2BIG is for a
 * path that takes too many steps. `observer` may be null.
 */
int path_handle_resolve(struct mounts *mounts, const struct path_handle *root, const char *path,
                        struct path_handle *out, struct path_handle *holder,
                        const struct path_handle_observer *observer);

/* Opens the folder for reading. Returns null and sets errno if it cannot. */
DIR *path_handle_list(const struct path_handle *folder);
/* The next entry other than . and .., or null. */
const struct dirent *next_dirent(DIR *listing);
