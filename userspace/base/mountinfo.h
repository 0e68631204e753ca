/* The mounts in /proc/PID/mountinfo, and which of them a scan may touch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/table.h"

enum mount_kind {
    MOUNT_LOCAL = 1,
    MOUNT_KERNEL, /* procfs and sysfs, whose inodes are transient and get no label */
    MOUNT_REMOTE, /* network, FUSE or automount: a call into it can block for ever */
};

struct mount {
    uint64_t id;
    dev_t device;      /* of its superblock */
    const char *root;  /* the folder of its filesystem that it shows */
    const char *point; /* where it is mounted */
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
/* Reads another process's mountinfo file. Leaves the list empty if it cannot. */
void mounts_read_file(struct mounts *mounts, const char *path);
void mounts_free(struct mounts *mounts);
const struct mount *mounts_find(const struct mounts *mounts, uint64_t id);
/* Returns the kind of the mount that `fd` is on, which may be in another namespace. */
enum mount_kind mounts_kind(struct mounts *mounts, uint64_t id, dev_t device, int fd);

/* Returns what follows `folder` in `path` ("" or "/..."), or null if `path` is outside it. */
const char *path_below(const char *path, const char *folder);
