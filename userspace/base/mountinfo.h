/* The calling process's mounts, and which of them a scan may touch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/table.h"

enum mount_kind {
    MOUNT_LOCAL = 1,
    MOUNT_KERNEL, /* procfs and its like: no file there lasts, or needs a label */
    MOUNT_REMOTE, /* a call into it can wait for ever: network, FUSE, automount */
};

struct mount {
    uint64_t id;
    dev_t device;      /* of its superblock */
    const char *root;  /* the folder of its filesystem that it shows */
    const char *point; /* where */
    const char *type;
};

struct mounts {
    struct buf text;
    struct mount *items;
    size_t count;
    struct table kinds; /* by id */
};

/* Leaves the list empty if /proc is not there. */
void mounts_read(struct mounts *mounts);
/* The same for another process's mountinfo. */
void mounts_read_file(struct mounts *mounts, const char *path);
void mounts_free(struct mounts *mounts);
const struct mount *mounts_find(const struct mounts *mounts, uint64_t id);
/* Of the mount that `fd` is on, which may be in another namespace. */
enum mount_kind mounts_kind(struct mounts *mounts, uint64_t id, dev_t device, int fd);

/* What follows `folder` in `path`, starting with a slash or empty; null if it is not below. */
const char *path_below(const char *path, const char *folder);
