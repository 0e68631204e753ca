/*
 * Computes verdicts in user space with the kernel's own logic. The mount table and a scan stand in
 * for what the kernel learns from dentries and inodes.
 */
#pragma once

#include "base/user.h"
#include "logic/verdict.h"
#include "policy/scan/scan.h"

struct evaluator;

struct eval_result {
    struct pk_verdict verdict; /* its rank is 0 if no rule matches */
    struct pk_set guards;      /* all that match the target, for any access */
    struct pk_set lifted;      /* those that would match without a path or address exception */
    bool by_label;             /* a guard matches only another name of the same inode */
};

/* `compiled` must outlive it. Until it has scanned, it matches paths only and looks at no file. */
struct evaluator *evaluator_new(const struct compiled_policy *compiled, bool audit);
void evaluator_free(struct evaluator *evaluator);
DEFINE_CLEANUP(struct evaluator *, evaluator_free)

/* Labels this host's files in memory, as a launch would. Links and mounts count from then on. */
int evaluator_scan(struct evaluator *evaluator, const struct user *user,
                   const char *const search[3], struct scan_report *report, struct error *error);

/* `program` is an absolute path (the script's, for a script), or null for one with no exception. */
struct pk_subject evaluator_subject(struct evaluator *evaluator, const char *program,
                                    enum pk_role role);

/*
 * `path` is absolute and need not exist. A socket has PK_ACCESS_CONNECT, and may be @NAME.
 * `question` needs its subject, access and own_server.
 */
struct eval_result evaluator_check_path(struct evaluator *evaluator, struct pk_question question,
                                        const char *path);

enum address_fact {
    ADDRESS_NAMED = 1 << 0,    /* it came in the answer for a name that egress.allow lists */
    ADDRESS_RESOLVER = 1 << 1, /* it is one of the session's resolvers */
};

/* `known` has bits of enum address_fact. */
struct eval_result evaluator_check_address(struct evaluator *evaluator, struct pk_subject subject,
                                           const union pk_address *address, uint16_t port,
                                           unsigned known);
struct eval_result evaluator_check_operation(struct evaluator *evaluator, struct pk_subject subject,
                                             enum pk_operation operation);

/* The path with its links followed, as far as it exists. The caller frees it. */
char *evaluator_real_path(const char *path, bool follow_last);
