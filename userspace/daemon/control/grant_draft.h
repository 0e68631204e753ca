/* From a word of `picket allow`, or a denial, to the grant that lifts it. */
#pragma once

#include "daemon/control/denial.h"
#include "policy/eval/evaluator.h"

#define ANY_TOOL ((struct pk_subject){.role = PK_ROLE_TOOL})

struct draft {
    struct session *session; /* whose policies say what is denied */
    struct grant *grant;     /* `by` is set; its keys and `lifts` are filled in */
    struct waiter *waiter;
    struct error *error;
    struct buf lifts;
};

/*
 * Takes a preset, a rule's id, an absolute path, @NAME or a host. Returns -ENODATA if nothing
 * denies it. Both calls return WAITING while a worker looks for a path.
 */
int draft_word(struct draft *draft, const char *word);
int draft_denial(struct draft *draft, const struct denial *denial);

/* For the parts of a draft, such as grant_hosts.c. */

/* Starts the next part of the grant's description. */
struct buf *draft_next_part(struct draft *draft);
/* Fails if `locks`, in bits of PK_RULE_*_GRANTS, keep the caller from allowing `what`. */
int draft_check_locks(const struct draft *draft, unsigned locks, const char *what);
/* Returns a new evaluator of one layer, or null if that layer is not compiled. */
struct evaluator *draft_evaluator(const struct draft *draft, unsigned index);
const struct rule *draft_rule(const struct draft *draft, const char *id);
