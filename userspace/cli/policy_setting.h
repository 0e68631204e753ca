/* A policy compiled as `picket run` would compile it, for the commands that only ask about it. */
#pragma once

#include "launcher/identity.h"
#include "policy/compile/compiled.h"
#include "policy/policy.h"

struct policy_selection {
    const char *file;
    const char *profile; /* "default" if this and `file` are null */
    const char *agent;   /* the profile of the agent that runs under it, or null */
    const char *user;
    const char *state;
};

struct policy_setting {
    struct identity identity;
    struct policy *policy;
    struct policy *agent;
    struct policy_context context;
    struct compiled_policy compiled;
    struct strings own_files;
    char *own_secrets[2];
};

/* `out` starts as zero, and is freed also after a failure. */
int policy_setting_load(const struct policy_selection *choice, struct policy_setting *out,
                        struct error *error);
void policy_setting_free(struct policy_setting *setting);

/* Resolves a relative path against the working folder. The caller frees the result. */
char *absolute_path(const char *path);

/* Loads `file` with the rights of `user`, who may be null; or else `profile`, or the default. */
int policy_load_as(const struct user *user, const char *file, const char *profile,
                   struct policy **out, struct error *error);
