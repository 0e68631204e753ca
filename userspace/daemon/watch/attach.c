#include "daemon/watch/attach.h"

#include <sys/stat.h>

#include "base/io.h"
#include "daemon/core/intake.h"
#include "daemon/sessions/announce.h"
#include "daemon/sessions/start.h"
#include "daemon/watch/arguments.h"
#include "daemon/watch/process_context.h"
#include "daemon/watch/watches.h"
#include "sensor/attach.h"

enum {
    PASSES_MAX = 16,
    RUNTIME_NAME_MAX = 32,
    CHECK_MS = 1000,
};

/* Each process comes after its parent. Their folders are closed, since there may be many. */
struct tree {
    struct process *items;
    size_t count;
};

static void tree_free(struct tree *tree)
{
    free(tree->items);
}

static void tree_find(const struct process *first, struct tree *out)
{
    CLEANUP(tree_free) struct tree all = {0};
    CLEANUP(table_free) struct table inside = {0};
    AUTO_FREE uint32_t *pids = NULL;
    size_t count = processes_list(&pids);

    for (size_t i = 0; i < count; i++) {
        AUTO_PROCESS(process);

        intake_keep_up();
        if (process_open(pids[i], &process) == 0)
            *ARRAY_PUSH(all.items, all.count) =
                (struct process){.pid = pids[i], .parent = process.parent, .start = process.start};
    }
    if (all.count)
        qsort(all.items, all.count, sizeof(*all.items), processes_by_age);
    *ARRAY_PUSH(out->items, out->count) = (struct process){
        .pid = first->pid, .start = first->start, .uid = first->uid, .gid = first->gid};
    table_put(&inside, first->pid, out);
    /* Repeat while it grows, since a process whose first thread has exited sorts out of order. */
    for (size_t before = 0; before != out->count;) {
        before = out->count;
        for (size_t i = 0; i < all.count; i++) {
            if (table_get(&inside, all.items[i].parent) &&
                !table_put(&inside, all.items[i].pid, out))
                *ARRAY_PUSH(out->items, out->count) = all.items[i];
        }
    }
}

static bool reopen(const struct process *listed, struct process *out)
{
    return process_open(listed->pid, out) == 0 && out->start == listed->start;
}

/* A container that is being set up may run as the user already, and must get the watch's policy. */
static bool is_awaited(struct sensor *sensor, const struct process *process)
{
    AUTO_TASK_LOCATION struct task_location where = {0};

    if (sensor_locate(sensor, process->folder, &where) < 0 || where.session)
        return false;
    for (unsigned depth = 1; depth <= where.depth; depth++) {
        if (sensor_bound(sensor, where.cgroups[depth]))
            return true;
    }
    return where.holding || sensor_bound(sensor, where.namespace);
}

static bool may_attach(const struct request *request, const struct process *process)
{
    return request->uid == 0 ||
           (process_belongs_to(process, request->uid) && !is_awaited(collector.sensor, process));
}

static int check_first(struct request *request, const struct process *first)
{
    if (!may_attach(request, first))
        return error_set(request->error, EPERM,
                         "process %u is not yours, or is in a watched cgroup", first->pid);
    if (first->pid == 1)
        return error_set(request->error, EPERM, "pid 1 cannot be attached; watch cgroups instead");
    return 0;
}

/* If the caller may attach the whole tree, this fetches its arguments. */
static int check_tree(struct request *request, const struct process *first, struct table *arguments)
{
    CLEANUP(tree_free) struct tree tree = {0};

    tree_find(first, &tree);
    for (size_t i = 0; i < tree.count; i++) {
        AUTO_PROCESS(process);

        if (tree.items[i].pid == (uint32_t)getpid())
            return error_set(request->error, EPERM, "picket's collector is in that tree");
        if (reopen(&tree.items[i], &process) && !may_attach(request, &process))
            return error_set(request->error, EPERM,
                             "process %u descends from it, and is not yours; root can attach both",
                             process.pid);
    }
    return arguments_fetch(tree.items, tree.count, request->waiter, arguments);
}

struct gathering {
    struct request *request;
    struct session *session;
    const struct table *arguments;
    struct table described; /* processes, by number and start */
    struct table left_out;
    unsigned flags; /* for the next thread */
    size_t joined;
    bool is_member, is_elsewhere; /* of the process in hand */
};

static void gathering_free(struct gathering *job)
{
    table_free(&job->described);
    table_free(&job->left_out);
}

static int join_thread(int folder, void *context)
{
    struct gathering *job = context;
    int r = sensor_join(collector.sensor, folder, job->session->slot, job->flags);

    job->joined += r == 0;
    job->is_member |= r == 0 || r == -EEXIST;
    job->is_elsewhere |= r == -EBUSY;
    return r == -ENOSPC ? r : 0;
}

static int join_process(struct gathering *job, const struct process *listed)
{
    uint64_t key = table_key(listed->start, &listed->pid, sizeof(listed->pid));
    AUTO_PROCESS(process);
    int r = 0;

    if (!reopen(listed, &process))
        return 0;
    job->is_member = false;
    job->is_elsewhere = !may_attach(job->request, &process);
    if (!job->is_elsewhere)
        r = process_each_thread(&process, join_thread, job);
    if (job->is_elsewhere)
        table_put(&job->left_out, key, job);
    if (job->is_member && !table_put(&job->described, key, job))
        arguments_describe(&process, job->arguments, job->session);
    intake_keep_up();
    return r;
}

/* The kernel enrols what is forked meanwhile. A pass that adds no task shows that none is left. */
static int gather(struct gathering *job, const struct process *first)
{
    int r;

    sensor_gather(collector.sensor, PK_GATHER_TREE, job->session->slot,
                  job->request->uid ?: (uid_t)-1);
    job->flags = PK_JOIN_FIRST;
    r = join_process(job, first);
    for (int pass = 0; r == 0 && job->joined; pass++) {
        CLEANUP(tree_free) struct tree tree = {0};

        job->joined = 0;
        tree_find(first, &tree);
        for (size_t i = 0; r == 0 && i < tree.count; i++) {
            job->flags = i ? 0 : PK_JOIN_FIRST;
            r = join_process(job, &tree.items[i]);
        }
        if (pass == PASSES_MAX && job->joined)
            r = -EAGAIN;
    }
    sensor_gather(collector.sensor, PK_GATHER_NONE, 0, 0);
    return r;
}

static int join_all(struct request *request, struct session *session, const struct process *first,
                    const struct table *arguments)
{
    CLEANUP(gathering_free)
    struct gathering job = {.request = request, .session = session, .arguments = arguments};
    int r = gather(&job, first);

    if (r < 0) {
        error_format(request->error, 0, "session %s holds only part of the tree: %s", session->name,
                     r == -ENOSPC ? "there is no room for more tasks" : "it changes too fast");
        announce_status(session, SEVERITY_HIGH, "not_attached", "%s", request->error->message);
        return r;
    }
    if (!job.described.count)
        return error_set(request->error, ESRCH, "the process has exited, or is the kernel's own");
    if (job.left_out.count) {
        AUTO_FREE char *note =
            xasprintf("%zu descendants were left out: they are in other sessions, or not the "
                      "caller's",
                      job.left_out.count);

        announce_status(session, SEVERITY_MEDIUM, "not_attached", "%s", note);
        message_put_string(&request->reply, TAG_NOTE, note);
    }
    return 0;
}

static int make_draft(struct request *request, const struct process *first,
                      struct session_spec *spec)
{
    const struct user caller = {.uid = request->uid, .gid = request->gid};

    spec->partial = true;
    spec->caller = request->uid;
    return request_load_policy(request)
               ?: process_context_draft(first, request->uid ? &caller : NULL, spec,
                                        request->policy.cached->policy, request->waiter,
                                        &request->draft, request->error);
}

/* It may take `spec` over, and may return WAITING. `sandbox` is for admit_sandbox(), or null. */
static int attach_tree(struct request *request, const struct process *first,
                       struct session_spec *spec, const char *sandbox, struct session **out)
{
    CLEANUP(guard_report_free) struct guard_report report = {0};
    CLEANUP(table_free_values) struct table arguments = {0};
    struct pk_session entry = {0};
    int r;

    if ((r = check_first(request, first)) < 0 ||
        (!request->draft && (r = make_draft(request, first, spec)) < 0) ||
        (r = admit_draft(request)) < 0)
        return r;
    entry.record = (uint8_t)r;
    if (sandbox)
        admit_sandbox(request->draft, sandbox, &report);
    if ((r = start_prepare(request->draft, request->waiter, request->error)) < 0 ||
        (r = check_tree(request, first, &arguments)) < 0 ||
        (r = start_empty(request->draft, entry, first->folder, request->waiter, &report,
                         request->error)) < 0)
        return r;
    *out = take_ptr(request->draft);
    return join_all(request, *out, first, &arguments);
}

int request_attach_tree(struct request *request)
{
    AUTO_TASK_LOCATION struct task_location where = {0};
    AUTO_SPEC struct session_spec spec = {.origin = ORIGIN_PID};
    struct cgroup_owner owner = {0};
    struct session *session = NULL;
    char name[SESSION_ID_SIZE];
    AUTO_PROCESS(first);
    int r;

    if ((r = admit_caller(request)) < 0 ||
        (r = process_from_pidfd(request->client->passed, &first, request->error)) < 0)
        return r;
    if (sensor_locate(collector.sensor, first.folder, &where) < 0)
        return error_set(request->error, ESRCH, "the process has exited");
    if (where.session && may_attach(request, &first))
        return error_set(request->error, EBUSY, "process %u is in session %s already", first.pid,
                         session_id_format(where.session, name));
    if ((r = check_first(request, &first)) < 0 ||
        (r = process_context_identify(buf_string(&where.path), request->waiter, &owner,
                                      request->error)) < 0)
        return r;
    buf_append(&spec.workload, owner.workload.data, owner.workload.size);
    if ((r = attach_tree(request, &first, &spec, NULL, &session)) < 0)
        return r;
    ingest_opaque(session->ingest, owner.opaque);
    intake_store();
    admit_tell(request, session);
    message_put_string(&request->reply, TAG_NOTE, PARTIAL_RECORD);
    request_put_outcome(request, session->name, "attached");
    return 0;
}

/* Without a delegated cgroup, a rootless container shares its user's. */
static bool has_own_cgroup(const struct request *request, const struct process *first,
                           struct task_location *where)
{
    AUTO_CLOSE int cgroup = where->depth ? sensor_open_cgroup(buf_string(&where->path)) : -1;
    AUTO_FREE char *alone = xasprintf("%u\n", first->pid);
    AUTO_BUF struct buf listed = {0};
    struct stat info;

    return cgroup >= 0 && fstat(cgroup, &info) == 0 &&
           (request->uid == 0 || info.st_uid == request->uid) &&
           read_file(cgroup, "cgroup.procs", 4096, &listed) == 0 &&
           strcmp(buf_string(&listed), alone) == 0;
}

/* A container that is confined already cannot be given the hook's policy instead. */
static int accept_as_is(struct request *request, const char *how)
{
    if (message_number(&request->message, TAG_IMPLIED, 0))
        return 0;
    return error_set(request->error, EBUSY,
                     "the container is %s, so the hook's policy cannot apply to it", how);
}

/* gVisor and virtual machines are running by now, and never exec a workload on this kernel. */
static int attach_sandbox(struct request *request, struct process *first, struct session_spec *spec)
{
    const char *runtime = message_string(&request->message, TAG_OPAQUE);
    struct session *session = NULL;
    int r;

    if (strlen(runtime) > RUNTIME_NAME_MAX)
        return error_set(request->error, EPROTO, "the request's runtime is malformed");
    spec->origin = ORIGIN_HOOK;
    r = attach_tree(request, first, spec, runtime, &session);
    if (r == 0)
        ingest_opaque(session->ingest, runtime);
    return r;
}

static int await_workload(struct request *request, const struct process *first,
                          struct task_location *where, struct session_spec *spec)
{
    uint64_t anchor = has_own_cgroup(request, first, where) ? where->cgroups[where->depth]
                      : first->leads_namespace              ? where->namespace
                                                            : 0;
    const struct session *bound = session_find(sensor_bound(collector.sensor, anchor));
    struct session *holding = NULL;
    int r;

    if (where->holding && (request->uid != 0 || !anchor || anchor & PK_ANCHOR_NAMESPACE))
        return accept_as_is(request, "in a watched cgroup");
    if (!anchor)
        return error_set(request->error, ENOTSUP,
                         "the container has neither a cgroup nor a pid namespace of its own");
    if (bound && bound->is_watching && bound->spec.process_start == first->start &&
        bound->spec.pid == first->pid)
        return accept_as_is(request, "enrolled by an earlier hook");
    spec->anchor = anchor;
    spec->pid = first->pid;
    spec->process_start = first->start;
    /* The draft has the anchor of the first run. */
    if (request->draft && request->draft->spec.anchor != anchor)
        return error_set(request->error, EAGAIN, "the container's cgroup changed meanwhile");
    if ((r = holding_new(request, spec, PK_HOLDING_WAIT, &holding)) < 0 ||
        (r = sensor_bind(collector.sensor, anchor, holding->slot, false, request->error)) < 0)
        return r;
    holding->is_watching = true;
    return 0;
}

int request_container(struct request *request)
{
    struct text workload = message_text(&request->message, TAG_WORKLOAD);
    AUTO_TASK_LOCATION struct task_location where = {0};
    AUTO_SPEC struct session_spec spec = {0};
    AUTO_PROCESS(first);
    int r;

    if (!collector.is_daemon && !request->within)
        return error_set(request->error, ECONNREFUSED, "no daemon is running on %s",
                         collector.state.path);
    if (workload.size > WORKLOAD_BYTES_MAX)
        return error_set(request->error, E2BIG, "the container's names are too long");
    if ((r = admit_caller(request)) < 0 ||
        (r = process_from_pidfd(request->client->passed, &first, request->error)) < 0)
        return r;
    if (request->uid != 0 && !process_belongs_to(&first, request->uid))
        return error_set(request->error, EPERM, "process %u is not yours", first.pid);
    if (sensor_locate(collector.sensor, first.folder, &where) < 0)
        return error_set(request->error, ESRCH, "the container's process has exited");
    if (where.session)
        return accept_as_is(request, "started from inside a session");
    if (request->within)
        return error_set(request->error, EPERM, "a process inside a session cannot enrol another");
    buf_append(&spec.workload, workload.data, workload.size);
    if (message_string(&request->message, TAG_OPAQUE))
        return attach_sandbox(request, &first, &spec);
    return await_workload(request, &first, &where, &spec);
}

void containers_check(void)
{
    static uint64_t check_at;

    if (clock_ms() < check_at)
        return;
    check_at = clock_ms() + CHECK_MS;
    for (struct session *holding = session_first(); holding; holding = holding->next) {
        AUTO_PROCESS(first);
        int r;

        if (!holding->is_watching || !holding->spec.anchor)
            continue;
        r = process_open(holding->spec.pid, &first);
        if (r == -ESRCH || (r == 0 && first.start != holding->spec.process_start))
            holding_close(holding);
    }
}
