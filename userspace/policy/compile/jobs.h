/*
 * Loading and compiling policies in workers, so that the caller neither parses what a user sent nor
 * waits for it. The start calls copy all that they need.
 *
 * A callback is called once, from workers_serve(), and the job is freed afterwards. If `result` is
 * 0, the callback owns the policy. Otherwise the policy is null or empty, and `error` says why.
 */
#pragma once

#include "base/user.h"
#include "policy/compile/compiled.h"
#include "policy/policy.h"

struct policy_job;

struct policy_load_request {
    const struct policy_sources *sources;
    uid_t uid; /* who asks: each user's jobs have their own queue */
};

typedef void policy_load_done(void *context, int result, struct policy *policy,
                              const struct error *error);
typedef void policy_compile_done(void *context, int result, struct compiled_policy compiled,
                                 const struct error *error);

struct policy_job *policy_load_start(const struct policy_load_request *request,
                                     policy_load_done *done, void *context);
/* `uid` is who asks, as above. */
struct policy_job *policy_compile_start(const struct policy *policy,
                                        const struct policy_context *policy_context, uid_t uid,
                                        policy_compile_done *done, void *context);

/* Ends and frees a job whose callback has not been called. Do this before workers_stop(). */
void policy_job_cancel(struct policy_job *job);
/* Blocks until the job's callback has returned. For start-up and tests. */
void policy_job_wait(struct policy_job *job);
