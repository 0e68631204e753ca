/*
 * Moving about below a root folder one name at a time, so that no call waits on a server, triggers
 * an automount, opens a FIFO or follows a link out of that root.
 */
#pragma once

#include <sys/stat.h>

#include "base/mountinfo.h"

struct spot {
    int fd;     /* O_PATH, or -1 */
    char *real; /* its path below the root, with no link in it; empty for the root */
    mode_t mode;
    nlink_t links;
    dev_t device;
    ino_t inode;
    uint64_t mount;
    int64_t fact;        /* as spot_fact() gives it */
    uint64_t changed;    /* its ctime */
    struct trail *trail; /* where look-ups in it, and below it, are noted; or null */
    unsigned steps;      /* after spot_resolve(): the names that it looked up */
};

/* Hears of what spot_resolve() goes through. A negative errno from either ends it. */
struct spot_observer {
    int (*looking)(const struct spot *folder, const char *name, void *context);
    int (*following)(const struct spot *link, const char *body, void *context);
    void *context;
};

#define AUTO_SPOT(name) CLEANUP(spot_free) struct spot name = {.fd = -1}

void spot_free(struct spot *spot);

/*
 * These give -EREMOTE for a remote mount and -EXDEV for one of the kernel's, with out->real set. A
 * spot is freed by its owner also after a failure.
 */
int spot_root(struct mounts *mounts, int root, struct spot *out);
/* An entry of a folder; a symbolic link is not followed. `name` may be a path that has no link. */
int spot_entry(struct mounts *mounts, const struct spot *folder, const char *name,
               struct spot *out);
/*
 * Follows every link in a path below `root`. `holder` becomes the folder that holds the result,
 * or with -ENOENT the last that exists; it may be left without a descriptor. -E2BIG is for a
 * path that takes too many steps. `observer` may be null.
 */
int spot_resolve(struct mounts *mounts, const struct spot *root, const char *path, struct spot *out,
                 struct spot *holder, const struct spot_observer *observer);

/* O_PATH, for a name or a path that has no link. Gives -1 and sets errno if it fails. */
int spot_open(int folder, const char *name);
/*
 * A positive hash of which inode an entry is, with its mode and links; or a negative errno. An
 * empty name is `folder` itself. `changed` gets the ctime, and may be null.
 */
int64_t spot_fact(int folder, const char *name, uint64_t *changed);

/* For reading its entries. Null, with errno set, if that is refused. */
DIR *spot_list(const struct spot *folder);
/* The next entry other than . and .., or null. */
const struct dirent *next_entry(DIR *listing);
