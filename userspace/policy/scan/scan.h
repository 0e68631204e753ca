/*
 * Finds what a policy's path patterns name on disk now, so that inodes can be labelled. A scan
 * is bounded, has the calling thread's rights, and never enters a network or FUSE mount, procfs or
 * sysfs. An inode may be found more than once; its label is all of those together.
 */
#pragma once

#include <sys/stat.h>

#include "logic/set.h"
#include "policy/compile/compiled.h"
#include "policy/policy.h"

struct scan_find {
    int fd;           /* O_PATH, with symbolic links followed; borrowed */
    const char *path; /* as the pattern spells it */
    const char *real; /* with no symbolic link in it */
    mode_t mode;
    nlink_t links;
    dev_t device;
    ino_t inode;
    /*
     * Its label, which may be empty. For a folder, these are its nodes except pk_anywhere_key().
     * For anything else, they are its guards after path exceptions, and its nodes that end a
     * program pattern.
     */
    struct pk_set label;
    uint8_t denied_access;  /* what deny rules forbid on it or, for a folder, below it */
    uint8_t denied_entries; /* for a folder: the same for its direct entries, present or not */
    bool by_search;         /* found by the search for patterns that start with `**` */
    bool linked;            /* the way to it went through a symbolic link */
    bool awaited;           /* a folder in which a new entry could need a label */
};

/* One thing on the way from a guarded name to its target: a link, or a folder. */
struct scan_step {
    int fd; /* O_PATH; borrowed */
    const char *real;
    const char *body; /* of a link, or null */
    const char *name; /* that is about to be looked up in a folder, or null */
};

struct scan_request {
    const struct compiled_policy *tables;
    int root;              /* the session's root folder: paths and links resolve inside it */
    const char *search[3]; /* where to search for deny patterns that start with `**`; or null */
    /* Called for each find. A negative errno ends the scan and is its result. */
    int (*found)(const struct scan_find *find, void *context);
    void *context;
    int (*stepped)(const struct scan_step *step, void *context); /* as `found`; may be null */
};

struct scan_report {
    bool patterns_cut; /* a bound ran out below a pattern's fixed start */
    bool search_cut;
    char skipped_mount[256]; /* a network or FUSE mount that a pattern led into, or empty */
};

int policy_scan(const struct scan_request *request, struct scan_report *report,
                struct error *error);
