/* The part of a scratch area that lib/resolve.h uses. */
#pragma once

#include "abi/limits.h"
#include "abi/types.h"

#define RESOLVE_FINDS 256

/* What to do with the last component of a path. */
enum resolve_last {
    RESOLVE_GONE,   /* nothing, since the call has removed it */
    RESOLVE_ENTRY,  /* find its inode */
    RESOLVE_TARGET, /* follow it */
};

struct resolution {
    /*
     * The path is stored at the end of this buffer, so that a link's target can be put in front of
     * it. The verifier cannot see that a copy ends within the buffer, so PK_PATH_MAX bytes of other
     * fields must follow.
     */
    char text[PK_PATH_MAX];
    char names[2][PK_PATH_MAX]; /* the unresolved remainder of each path of the call */
    __u32 at;
    __u32 rest; /* offset of the component that is being read */
    __u32 last;
    __u32 node_offset;
    __u64 head, node; /* the head of the list being searched, and the current node */
    __u64 process;    /* if set, look for this task's folder in /proc and not for a name */
    __u64 found;      /* a dentry */
    __u64 inode;      /* what the whole path names, or 0 if that is not known */
    __u64 finds[RESOLVE_FINDS];
};
