/* The part of a work area that lib/resolve.h uses. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

#define RESOLVE_FINDS 256

/* What to do with the last name of a path. */
enum resolve_last {
    RESOLVE_GONE,   /* nothing, since the call has removed it */
    RESOLVE_ENTRY,  /* find its inode */
    RESOLVE_TARGET, /* follow it */
};

struct resolution {
    /* The path is at the end, so that a link's text fits before what is left of it. The verifier
     * cannot see that a copy ends within it, so PK_PATH_MAX bytes of other fields must follow. */
    char text[PK_PATH_MAX];
    char names[2][PK_PATH_MAX]; /* what is left of each path of the call */
    __u32 at;
    __u32 rest; /* where the name that is being read starts */
    __u32 last;
    __u32 node_offset;
    __u64 head, node; /* of the list that is being searched */
    __u64 process;    /* the step looks for this task's folder in /proc, and not for a name */
    __u64 found;      /* a dentry */
    __u64 inode;      /* what the whole path names, or 0 if that is not known */
    __u64 finds[RESOLVE_FINDS];
};
