/* A policy, from its YAML sources to the image that the kernel reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/image.h"
#include "base/buf.h"
#include "base/error.h"

struct strings {
    char **items;
    size_t count;
};

struct rule {
    char *id;
    uint64_t key; /* pk_rule_key(id) */
    enum pk_action action;
    int severity; /* as OCSF numbers it */
    char *title;  /* a short phrase for findings, or null */
    struct strings attacks;
    char *source; /* where it was last set */
    int line;
    bool shipped; /* what it names comes from a shipped pack alone */
    bool best_effort;
};

/* The user's files that a policy was read from, so that another process can load the same. */
struct policy_source {
    char *name; /* an absolute path */
    struct buf text;
};

struct policy_sources {
    struct policy_source *items; /* the first is the policy itself */
    size_t count;
};

struct policy {
    char *name;
    char *agent; /* the agent that it describes, or null */
    bool audit;
    char hash[65]; /* SHA-256 of its meaning, in hex */
    struct rule *rules;
    size_t rule_count;
    struct policy_sources sources; /* empty for a shipped profile */
};

/* Errors read "FILE:LINE:COLUMN: cause". Files are read with the calling thread's rights. */
int policy_load_file(const char *path, struct policy **out, struct error *error);
int policy_load_profile(const char *name, struct policy **out, struct error *error);
/* Opens no file: `extends` finds files among the sources alone. */
int policy_load_sources(const struct policy_sources *sources, struct policy **out,
                        struct error *error);
void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* The shipped profile for a command, by its base name: "default" if no agent has that name. */
const char *policy_profile_for(const char *command);
const struct rule *policy_rule(const struct policy *policy, uint64_t key);

/* Refuses, with its place, a user's rule that the compat engine cannot hold. */
int policy_check_compat(const struct policy *policy, struct error *error);

/* What a policy is compiled for. */
struct policy_context {
    uint64_t seed[2];
    uid_t uid;
    const char *homes[2];     /* $HOME at launch, and the password database's; either may be null */
    char *const *environment; /* NAME=VALUE, null-terminated: see policy_reads_variable() */
    /* The policy whose agent the session runs, where that is another one. May be null. */
    const struct policy *agent_of;
    char *const *own_files;   /* null-terminated: picket's files and folders, for tamper.files */
    char *const *own_secrets; /* likewise, and not to be read either: for tamper.state */
};

/* Whether a pattern may use this environment variable, as in "$CODEX_HOME/auth.json". */
bool policy_reads_variable(const char *name);

struct pattern_tree;

struct image {
    union pk_cell *cells; /* equal policies in equal contexts give equal bytes */
    size_t count;
    uint64_t own_file_guard;   /* the guard to label a session's log with, or 0 */
    struct pattern_tree *tree; /* the path patterns as text, for scans */
};

int policy_compile(const struct policy *policy, const struct policy_context *context,
                   struct image *out, struct error *error);
void image_free(struct image *image);
