/* Grants: what `picket allow` has lifted in a session, and until when. */
#pragma once

#include "abi/types.h"

#define PK_GRANT_KEYS_MAX 65536 /* of all sessions */
#define PK_GRANT_DEPTH_MAX 128  /* components of a granted path; a power of two */
#define PK_ACCESS_BITS 6        /* of enum pk_access */

/* One place for each kind of access, and then the same again for grants that root made. */
#define PK_GRANT_PLACES (2 * PK_ACCESS_BITS)

/* What a key of the grant table stands for: see pk_grant_key(). */
enum pk_grant_kind {
    PK_GRANT_RULE = 1,    /* (rule, 0), for every access; it fills the places of reading */
    PK_GRANT_FILE,        /* (pk_path_start() and then each name, 0) */
    PK_GRANT_FOLDER,      /* likewise, for it and all below it */
    PK_GRANT_LAYER_FILE,  /* (the names of a path within an overlay, last first, 0) */
    PK_GRANT_SOCKET_NAME, /* (the hash of a socket's last name, 0), for compat's first check */
    PK_GRANT_ABSTRACT,    /* (the hash of an abstract socket's name, 0) */
    PK_GRANT_ADDRESS,     /* (the hash of an address, a port or 0) */
    PK_GRANT_LOOKUP,      /* (a DNS name's key, whether it is for the names below that one) */
    PK_GRANT_HOST,        /* (pk_host_key(), a port or 0) */
    PK_GRANT_OPERATION,   /* (enum pk_operation, the target process or 0) */
};

/* Where grants overlap, each place has the one that lasts longest. */
struct pk_grant {
    __u64 until[PK_GRANT_PLACES];   /* CLOCK_BOOTTIME, or 0 */
    __u16 numbers[PK_GRANT_PLACES]; /* within the session, from 1 */
};
PK_ASSERT_SIZE(struct pk_grant, 120);
