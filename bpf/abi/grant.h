/* Grants: the denials that `picket allow` has lifted in a session, and when they expire. */
#pragma once

#include "abi/types.h"

#define PK_GRANT_KEYS_MAX 65536 /* over all sessions */
#define PK_GRANT_DEPTH_MAX 128  /* components of a granted path; a power of two */
#define PK_ACCESS_BITS 6        /* of enum pk_access */

/* A grant has one entry for each kind of access, and a second set for grants that root made. */
#define PK_GRANT_PLACES (2 * PK_ACCESS_BITS)

/* The kinds of key in the grant table, each with the two arguments of pk_grant_key(). */
enum pk_grant_kind {
    PK_GRANT_RULE = 1,    /* (rule, 0): covers every access, and uses the entries for reading */
    PK_GRANT_FILE,        /* (pk_path_start() mixed with each component, 0) */
    PK_GRANT_FOLDER,      /* the same key, covering the folder and everything below it */
    PK_GRANT_LAYER_FILE,  /* (the components of a path within an overlay, last first, 0) */
    PK_GRANT_SOCKET_NAME, /* (the hash of a socket's base name, 0), for compat's check at connect */
    PK_GRANT_ABSTRACT,    /* (the hash of an abstract socket's name, 0) */
    PK_GRANT_ADDRESS,     /* (the hash of an address, a port or 0) */
    PK_GRANT_LOOKUP,      /* (a DNS name's key, whether it is for the names below that one) */
    PK_GRANT_HOST,        /* (pk_host_key(), a port or 0) */
    PK_GRANT_OPERATION,   /* (enum pk_operation, the target process or 0) */
};

/* If grants overlap, each entry holds the one that expires last. */
struct pk_grant {
    __u64 until[PK_GRANT_PLACES];   /* CLOCK_BOOTTIME, or 0 */
    __u16 numbers[PK_GRANT_PLACES]; /* grant numbers within the session, from 1 */
};
PK_ASSERT_SIZE(struct pk_grant, 120);
