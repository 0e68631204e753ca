/* `picket attach --pid`: a running process and its descendants become a session. */
#include "container/identify.h"
#include "daemon/admit.h"
#include "daemon/lobby.h"
#include "daemon/start.h"
#include "daemon/surroundings.h"
#include "sensor/arrivals.h"

enum {
    PASSES_MAX = 16,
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

static void tree_find(struct sensor *sensor, const struct process *first, struct tree *out)
{
    CLEANUP(tree_free) struct tree all = {0};
    CLEANUP(table_free) struct table inside = {0};
    AUTO_FREE uint32_t *pids = NULL;
    size_t count = processes_list(&pids);

    for (size_t i = 0; i < count; i++) {
        AUTO_PROCESS(process);

        if (process_open(sensor, pids[i], &process) == 0)
            *ARRAY_PUSH(all.items, all.count) =
                (struct process){.pid = pids[i], .parent = process.parent, .start = process.start};
    }
    if (all.count)
        qsort(all.items, all.count, sizeof(*all.items), processes_by_age);
    *ARRAY_PUSH(out->items, out->count) =
        (struct process){.pid = first->pid, .start = first->start};
    table_put(&inside, first->pid, out);
    /* Again while it grows: one whose first thread has exited has no start time. */
    for (size_t before = 0; before != out->count;) {
        before = out->count;
        for (size_t i = 0; i < all.count; i++) {
            if (table_get(&inside, all.items[i].parent) &&
                !table_put(&inside, all.items[i].pid, out))
                *ARRAY_PUSH(out->items, out->count) = all.items[i];
        }
    }
}

static bool reopen(struct sensor *sensor, const struct process *listed, struct process *out)
{
    return process_open(sensor, listed->pid, out) == 0 && out->start == listed->start;
}

/* A container that is being set up may run as the user already, and must get the watch's policy. */
static bool is_awaited(struct sensor *sensor, const struct process *process)
{
    AUTO_WHEREABOUTS struct whereabouts where = {0};

    if (sensor_locate(sensor, process->folder, &where) < 0 || where.session)
        return false;
    for (unsigned depth = 1; depth <= where.depth; depth++) {
        if (sensor_bound(sensor, where.cgroups[depth]))
            return true;
    }
    return where.lobby || sensor_bound(sensor, where.namespace);
}

static bool may_attach(const struct request *request, const struct process *process)
{
    return request->uid == 0 || (process_belongs_to(process, request->uid) &&
                                 !is_awaited(request->collector->sensor, process));
}

static int check_tree(struct request *request, const struct process *first)
{
    struct sensor *sensor = request->collector->sensor;
    CLEANUP(tree_free) struct tree tree = {0};

    if (!may_attach(request, first))
        return error_set(request->error, EPERM,
                         "process %u is not yours, or is in a watched cgroup", first->pid);
    if (first->pid == 1)
        return error_set(request->error, EPERM, "pid 1 cannot be attached; watch cgroups instead");
    tree_find(sensor, first, &tree);
    for (size_t i = 0; i < tree.count; i++) {
        AUTO_PROCESS(process);

        if (tree.items[i].pid == (uint32_t)getpid())
            return error_set(request->error, EPERM, "picket's collector is in that tree");
        if (reopen(sensor, &tree.items[i], &process) && !may_attach(request, &process))
            return error_set(request->error, EPERM,
                             "process %u descends from it, and is not yours; root can attach both",
                             process.pid);
    }
    return 0;
}

struct gathering {
    struct request *request;
    struct session *session;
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
    int r = sensor_join(job->request->collector->sensor, folder, job->session->slot, job->flags);

    job->joined += r == 0;
    job->is_member |= r == 0 || r == -EEXIST;
    job->is_elsewhere |= r == -EBUSY;
    return r == -ENOSPC ? r : 0;
}

static int join_process(struct gathering *job, const struct process *listed)
{
    struct collector *collector = job->request->collector;
    uint64_t key = table_key(listed->start, &listed->pid, sizeof(listed->pid));
    AUTO_PROCESS(process);
    int r = 0;

    if (!reopen(collector->sensor, listed, &process))
        return 0;
    job->is_member = false;
    job->is_elsewhere = !may_attach(job->request, &process);
    if (!job->is_elsewhere)
        r = process_each_thread(&process, join_thread, job);
    if (job->is_elsewhere)
        table_put(&job->left_out, key, job);
    if (job->is_member && !table_put(&job->described, key, job))
        process_describe(collector, &process, job->session);
    breathe(collector);
    return r;
}

/* The kernel enrols what is forked meanwhile. A pass that adds no task shows that none is left. */
static int gather(struct gathering *job, const struct process *first)
{
    struct sensor *sensor = job->request->collector->sensor;
    int r = 0;

    sensor_gather(sensor, PK_GATHER_TREE, job->session->slot, job->request->uid ?: (uid_t)-1);
    job->flags = PK_JOIN_FIRST;
    r = join_process(job, first);
    for (int pass = 0; r == 0 && job->joined; pass++) {
        CLEANUP(tree_free) struct tree tree = {0};

        job->joined = 0;
        tree_find(sensor, first, &tree);
        for (size_t i = 0; r == 0 && i < tree.count; i++) {
            job->flags = i ? 0 : PK_JOIN_FIRST;
            r = join_process(job, &tree.items[i]);
        }
        if (pass == PASSES_MAX && job->joined)
            r = -EAGAIN;
    }
    sensor_gather(sensor, PK_GATHER_NONE, 0, 0);
    return r;
}

static int join_all(struct request *request, struct session *session, const struct process *first)
{
    CLEANUP(gathering_free) struct gathering job = {.request = request, .session = session};
    int r = gather(&job, first);

    if (r < 0) {
        error_format(request->error, 0, "session %s holds only part of the tree: %s", session->name,
                     r == -ENOSPC ? "there is no room for more tasks" : "it changes too fast");
        announce_status(request->collector, session, SEVERITY_HIGH, "not_attached", "%s",
                        request->error->message);
        return r;
    }
    if (!job.described.count)
        return error_set(request->error, ESRCH, "the process has exited, or is the kernel's own");
    if (job.left_out.count) {
        AUTO_FREE char *note =
            xasprintf("%zu descendants were left out: they are in other sessions, or not the "
                      "caller's",
                      job.left_out.count);

        announce_status(request->collector, session, SEVERITY_MEDIUM, "not_attached", "%s", note);
        message_put_string(&request->reply, TAG_NOTE, note);
    }
    return 0;
}

int attach_tree(struct request *request, struct process *first, struct buf *facts,
                const char *sandbox, struct session **out)
{
    struct collector *collector = request->collector;
    CLEANUP(guard_report_free) struct guard_report report = {0};
    AUTO_RULEBOOK struct rulebook *own = NULL;
    struct session *session;
    struct message view;
    int r;

    message_put_number(facts, TAG_PARTIAL, 1);
    message_put_number(facts, TAG_CALLER, request->uid);
    if (request->uid) {
        message_put_number(facts, TAG_UID, request->uid);
        message_put_number(facts, TAG_GID, request->client->peer.gid);
    }
    if ((r = check_tree(request, first)) < 0 ||
        (r = rulebook_from_message(collector, &request->message, &own, request->error)) < 0 ||
        (r = surroundings_put(collector, first, own->policy, facts, request->error)) < 0)
        return r;
    view = message_view(facts);
    session = session_new(&view, NULL);
    session->root = r;
    r = admit_session(request, session, own);
    if (r >= 0 && sandbox)
        admit_sandbox(session, sandbox, &report);
    if (r < 0 || (r = start_empty(collector, session, r, PK_LOBBY_NONE, first->folder, &report,
                                  request->error)) < 0) {
        start_abandon(collector, session);
        return r;
    }
    start_publish(collector, session, &report);
    *out = session;
    return join_all(request, session, first);
}

int request_attach_tree(struct request *request)
{
    struct collector *collector = request->collector;
    AUTO_WHEREABOUTS struct whereabouts where = {0};
    AUTO_CONTAINER struct container container = {0};
    AUTO_BUF struct buf workload = {0};
    AUTO_BUF struct buf facts = {0};
    struct session *session = NULL;
    char name[SESSION_ID_SIZE];
    AUTO_PROCESS(first);
    int r;

    if ((r = admit_caller(request)) < 0 ||
        (r = process_from_pidfd(request->collector->sensor, request->client->passed, &first,
                                request->error)) < 0)
        return r;
    if (sensor_locate(collector->sensor, first.folder, &where) < 0)
        return error_set(request->error, ESRCH, "the process has exited");
    if (where.session && may_attach(request, &first))
        return error_set(request->error, EBUSY, "process %u is in session %s already", first.pid,
                         session_id_format(where.session, name));
    container_from_cgroup(&container, host_root_of(collector), buf_string(&where.path));
    workload_pack(&workload, &container.workload);
    message_begin(&facts, MESSAGE_SAVED_SESSION);
    message_put_number(&facts, TAG_ORIGIN, ORIGIN_PID);
    message_put(&facts, TAG_WORKLOAD, workload.data, workload.size);
    if ((r = attach_tree(request, &first, &facts, NULL, &session)) < 0)
        return r;
    detect_opaque(session->detect, container.opaque);
    collect(collector);
    admit_tell(request, session);
    message_put_string(&request->reply, TAG_NOTE, PARTIAL_RECORD);
    request_put_outcome(request, session->id, "attached");
    return 0;
}
