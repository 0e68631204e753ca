/* Policies from text, compiled for a user whose home is /home/ann. */
#pragma once

#include "tests/unit/unit.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/compat.h"
#include "policy/compile/compile.h"
#include "policy/eval/evaluator.h"
#include "policy/parse/load.h"
#include "policy/variables.h"

struct compiled {
    struct policy *policy;
    struct compiled_policy tables;
    struct evaluator *judge;
};

#define COMPILED(name, ...) CLEANUP(compiled_free) struct compiled name = compiled_from(__VA_ARGS__)

/* A policy with one rule, `t`, which has these keys in flow style, and no pack but the base. */
#define ONE_RULE(keys) "extends: none\nrules: [{id: t, " keys "}]\n"

extern const struct policy_context ann;

/* `files` holds a name and its text, for each, and then a null pointer. */
int load_files(const char *const *files, struct policy **out, struct error *error);
/* These fail the test if the policy is refused. A text without a colon is a profile's name. */
struct compiled compiled_from(const char *text, const struct policy_context *context);
void compiled_free(struct compiled *compiled);

/* Fails the test unless loading or compiling it as /p.yaml gives an error that holds `wanted`. */
void assert_refused(const char *text, const char *wanted);

/* "allow", or the outcome and the rule, as in "deny cred.aws". Valid until the next call. */
const char *on_path(const struct compiled *compiled, const char *path, enum pk_access access,
                    const char *program, enum pk_role role);
const char *on_read(const struct compiled *compiled, const char *path);
const char *on_connect(const struct compiled *compiled, const char *endpoint);
