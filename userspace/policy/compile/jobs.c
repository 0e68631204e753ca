#include "policy/compile/jobs.h"

#include "base/mem.h"
#include "base/worker.h"
#include "policy/compile/compile.h"
#include "policy/pack.h"
#include "policy/parse/load.h"
#include "yaml/encoding.h"

#define DEADLINE_MS 60000

struct policy_job {
    struct worker *worker;
    policy_load_done *loaded; /* one of these two is set */
    policy_compile_done *compiled;
    void *context;
    struct policy_sources sources; /* what a load was sent */
    uint64_t seed[2];              /* what a compile was sent */

    bool answered;
    struct policy *policy;
    struct compiled_policy result;
};

static int bad_request(struct error *error)
{
    return error_set(error, EPROTO, "a worker was sent a malformed policy");
}

static int send_answer(const struct buf *answer, struct error *error)
{
    if (answer->size > WORKER_MESSAGE_MAX)
        return error_set(error, E2BIG, "the policy takes more than %u MiB of memory",
                         WORKER_MESSAGE_MAX >> 20);
    return worker_send(answer, -1);
}

static int run_load(struct unpacker *request, const int *fds, size_t fd_count, struct error *error)
{
    CLEANUP(policy_sources_free) struct policy_sources sources = {0};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    AUTO_BUF struct buf answer = {0};
    int r;

    (void)fds, (void)fd_count;
    policy_sources_unpack(request, &sources);
    if (!unpack_done(request))
        return bad_request(error);
    if ((r = policy_load_sources(&sources, &policy, error)) < 0)
        return r;
    policy_pack(&answer, policy);
    return send_answer(&answer, error);
}

/* `list` ends with a null pointer, and may itself be null. */
static void pack_list(struct buf *out, char *const *list)
{
    size_t count = 0;

    while (list && list[count])
        count++;
    pack_strings(out, &(struct strings){(char **)list, count});
}

static char *const *unpack_list(struct unpacker *in, struct strings *storage)
{
    unpack_strings(in, storage);
    *ARRAY_PUSH(storage->items, storage->count) = NULL;
    return storage->items;
}

static void pack_context(struct buf *out, const struct policy_context *context)
{
    pack_bytes(out, context->seed, sizeof(context->seed));
    pack_number(out, context->uid);
    for (size_t i = 0; i < ARRAY_SIZE(context->homes); i++)
        pack_string(out, context->homes[i]);
    pack_number(out, context->every_home);
    pack_list(out, context->environment);
    pack_list(out, context->own_files);
    pack_list(out, context->own_secrets);
    pack_number(out, context->agent_of != NULL);
    if (context->agent_of) {
        struct policy agent = *context->agent_of;

        /* The compiler reads only its `agent` section. */
        agent.rule_count = 0;
        policy_pack(out, &agent);
    }
}

static int run_compile(struct unpacker *request, const int *fds, size_t fd_count,
                       struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = policy_unpack(request);
    CLEANUP(policy_free_p) struct policy *agent = NULL;
    CLEANUP(strings_free) struct strings environment = {0};
    CLEANUP(strings_free) struct strings own_files = {0};
    CLEANUP(strings_free) struct strings own_secrets = {0};
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    AUTO_BUF struct buf answer = {0};
    struct policy_context context = {0};
    int r;

    (void)fds, (void)fd_count;
    unpack_into(request, context.seed, sizeof(context.seed));
    context.uid = (uid_t)unpack_number(request, UINT32_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(context.homes); i++)
        context.homes[i] = unpack_string(request);
    context.every_home = unpack_number(request, true);
    context.environment = unpack_list(request, &environment);
    context.own_files = unpack_list(request, &own_files);
    context.own_secrets = unpack_list(request, &own_secrets);
    if (unpack_number(request, true))
        agent = policy_unpack(request);
    context.agent_of = agent;
    if (!unpack_done(request))
        return bad_request(error);
    if ((r = policy_compile(policy, &context, &compiled, error)) < 0)
        return r;
    compiled_policy_pack(&answer, &compiled);
    return send_answer(&answer, error);
}

WORKER_JOB(load_job, "reads policies", 0, DEADLINE_MS, run_load);
WORKER_JOB(compile_job, "compiles policies", 0, DEADLINE_MS, run_compile);

/* The job that parses may open no file, so the process that it is forked from loads iconv. */
__attribute__((constructor)) static void prepare_workers(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WORKER_SERVER_COMMAND) == 0)
        encoding_preload();
}

static int receive(void *context, struct unpacker *message, int fd, struct error *error)
{
    struct policy_job *job = context;

    (void)fd, (void)error;
    if (job->answered)
        return -EPROTO;
    job->answered = true;
    if (job->loaded) {
        job->policy = policy_unpack(message);
        return job->policy && policy_is_from(job->policy, &job->sources) ? 0 : -EPROTO;
    }
    compiled_policy_unpack(message, &job->result);
    if (message->failed ||
        memcmp(job->result.cells->header.seed, job->seed, sizeof(job->seed)) != 0)
        return -EPROTO;
    return 0;
}

static void discard_answer(struct policy_job *job)
{
    policy_free(take_ptr(job->policy));
    compiled_policy_free(&job->result);
}

static void finish(void *context, int result, const struct error *error)
{
    AUTO_FREE struct policy_job *job = context;
    struct error silence;

    if (result == 0 && !job->answered) {
        result = error_set(&silence, EPROTO, "a worker ended without sending the policy");
        error = &silence;
    }
    policy_sources_free(&job->sources);
    if (result < 0)
        discard_answer(job);
    if (job->loaded)
        job->loaded(job->context, result, job->policy, error);
    else
        job->compiled(job->context, result, job->result, error);
}

/* Neither job may open a file, so the worker needs none of the user's groups. */
static struct policy_job *start(const struct worker_job *kind, const struct buf *request, uid_t uid,
                                const struct policy_job *initial)
{
    struct policy_job *job = xmemdup(initial, sizeof(*initial));

    job->worker =
        worker_start(&(struct worker_call){.job = kind,
                                           .user = &(struct user){.uid = uid, .gid = NOBODY_ID},
                                           .request = request,
                                           .receive = receive,
                                           .done = finish,
                                           .context = job});
    return job;
}

struct policy_job *policy_load_start(const struct policy_load_request *request,
                                     policy_load_done *done, void *context)
{
    struct policy_job job = {.loaded = done, .context = context};
    AUTO_BUF struct buf packed = {0};

    policy_sources_pack(&packed, request->sources);
    policy_sources_unpack(&(struct unpacker){.rest = {packed.data, packed.size}}, &job.sources);
    return start(&load_job, &packed, request->uid, &job);
}

struct policy_job *policy_compile_start(const struct policy *policy,
                                        const struct policy_context *policy_context, uid_t uid,
                                        policy_compile_done *done, void *context)
{
    struct policy_job job = {.compiled = done, .context = context};
    AUTO_BUF struct buf packed = {0};

    memcpy(job.seed, policy_context->seed, sizeof(job.seed));
    policy_pack(&packed, policy);
    pack_context(&packed, policy_context);
    return start(&compile_job, &packed, uid, &job);
}

void policy_job_cancel(struct policy_job *job)
{
    worker_cancel(job->worker);
    discard_answer(job);
    policy_sources_free(&job->sources);
    free(job);
}

void policy_job_wait(struct policy_job *job)
{
    worker_wait(job->worker);
}
