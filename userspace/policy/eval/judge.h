/*
 * Verdicts on the host, from the kernel's own logic. What the kernel learns from dentries and
 * inodes comes from the mount table and from a scan.
 */
#pragma once

#include "base/user.h"
#include "logic/verdict.h"
#include "policy/scan/scan.h"

struct judge;

struct judgement {
    struct pk_verdict verdict; /* its rank is 0 if no rule matches */
    struct pk_set guards;      /* all that match the thing, for any access */
    struct pk_set lifted;      /* those that match but for a path or address exception */
    bool by_label;             /* a guard matches only another name of the same inode */
};

/* The image must outlive it. Until judge_scan(), it goes by names alone and looks at no file. */
struct judge *judge_new(const struct image *image, bool audit);
void judge_free(struct judge *judge);
DEFINE_CLEANUP(struct judge *, judge_free)

/* Labels this host's files as a launch would. Links and mounts count from then on. */
int judge_scan(struct judge *judge, const struct user *user, const char *const search[3],
               struct scan_report *report, struct error *error);

/* `program` is an absolute path, a script's for a script; null is one that no rule excepts. */
struct pk_subject judge_subject(struct judge *judge, const char *program, enum pk_role role);

/*
 * `path` is absolute and need not exist. A socket has PK_ACCESS_CONNECT, and may be @NAME.
 * `question` needs its subject, access and own_server.
 */
struct judgement judge_path(struct judge *judge, struct pk_question question, const char *path);

enum address_fact {
    ADDRESS_NAMED = 1 << 0,    /* it came in the answer for a name that egress.allow lists */
    ADDRESS_RESOLVER = 1 << 1, /* it is one of the session's resolvers */
};

/* `known` is of enum address_fact. */
struct judgement judge_address(struct judge *judge, struct pk_subject subject,
                               const union pk_address *address, uint16_t port, unsigned known);
struct judgement judge_operation(struct judge *judge, struct pk_subject subject,
                                 enum pk_operation operation);

/* The path with its links followed, as far as it exists. The caller frees it. */
char *judge_real_path(const char *path, bool follow_last);
