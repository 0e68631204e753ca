/*
 * The life of grants. They belong to an outermost session, and hold in every session below it. The
 * kernel ends each by its own clock; the collector then only tidies up and writes the event.
 */
#pragma once

#include "ipc/message.h"

#define SESSION_GRANTS_MAX 64
#define GRANT_FOR_SESSION INT64_MAX /* as `until` */

struct session;

struct grant_key {
    uint64_t key;    /* pk_grant_key() */
    uint64_t access; /* enum pk_access */
};

struct grant {
    unsigned number;
    uid_t by;
    uint64_t until; /* CLOCK_BOOTTIME */
    char *what;     /* as it was asked for */
    char *lifts;    /* exactly what it lifts, escaped */
    struct grant_key *keys;
    size_t key_count;
};

struct grants {
    struct grant *items;
    size_t count;
    unsigned last_number;
    /* compat: the masked sockets, those that are uncovered now, and where. See grant_masks.h. */
    struct strings masks, uncovered, namespaces;
    size_t settled_masks;  /* how many have been looked at since the grants last changed */
    unsigned mask_changes; /* that are under way */
    char *mask_trouble;    /* why one could not be uncovered since then, or null */
};

void grant_add_key(struct grant *grant, uint64_t key, uint8_t access);
void grant_free(struct grant *grant);
/* Appends "until" and a time, or "until the session ends". */
void grant_put_end(struct buf *out, const struct grant *grant);
/* Returns its end in nanoseconds since 1970, or 0 if it lasts as long as its session. */
uint64_t grant_end_time(const struct grant *grant);

bool grants_have_key(const struct grants *grants, uint64_t key);

/*
 * Numbers `count` grants, puts them in force and takes them over, all or none. They are then the
 * session's last. The caller announces them.
 */
int grants_add(struct session *session, struct grant *grants, size_t count, struct error *error);
void grant_announce(struct session *session, const struct grant *grant);
int grant_revoke(struct session *session, size_t index, uid_t by, struct error *error);
/* Announces those that have run out, and forgets them. */
void grants_expire(struct session *session);
/* Takes a session's grants out of the kernel, as the session ends. */
void grants_end(struct session *session);

/* The grants are saved as fields of the session's file. */
void grants_save(const struct grants *grants, struct buf *file);
void grants_load(struct grants *grants, const struct message *file);
void grants_free(struct grants *grants);
