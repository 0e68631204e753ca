/* The account that a session runs as. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    char *name;  /* the uid in decimal when the password database has no entry */
    char *home;  /* null when it has no entry */
    char *shell; /* likewise */
};

/* A uid with no entry is valid, and has `gid` as its only group. */
void user_by_uid(uid_t uid, gid_t gid, struct user *out);
/* Takes a name, or a uid in decimal. */
int user_by_name(const char *name, struct user *out, struct error *error);
/* Finds the calling user, but not its groups, which take a millisecond to look up. */
void user_self(struct user *out);
void user_free(struct user *user);

/*
 * Gives the calling thread the user's rights to files, until rights_restore(). It does nothing for
 * a caller that is not root, or a null user.
 */
struct rights {
    gid_t *groups;
    int group_count;
    int borrowed;
};
int rights_borrow(const struct user *user, struct rights *saved);
void rights_restore(struct rights *saved);
