/*
 * The request of `picket oci-hook`. The container's first process is still being set up, so it gets
 * a lobby, which takes it at the exec of its workload.
 */
#include <sys/stat.h>

#include "base/io.h"
#include "daemon/admit.h"
#include "daemon/lobby.h"
#include "daemon/start.h"
#include "sensor/arrivals.h"

enum {
    WORKLOAD_BYTES_MAX = 16384,
    RUNTIME_NAME_MAX = 32,
    CHECK_MS = 1000,
};

/* Without a delegated cgroup, a rootless container shares its user's. */
static bool has_own_cgroup(const struct request *request, const struct process *first,
                           struct whereabouts *where)
{
    AUTO_CLOSE int cgroup = where->depth ? sensor_open_cgroup(buf_string(&where->path)) : -1;
    AUTO_FREE char *alone = xasprintf("%u\n", first->pid);
    AUTO_BUF struct buf listed = {0};
    struct stat facts;

    return cgroup >= 0 && fstat(cgroup, &facts) == 0 &&
           (request->uid == 0 || facts.st_uid == request->uid) &&
           read_file(cgroup, "cgroup.procs", 4096, &listed) == 0 &&
           strcmp(buf_string(&listed), alone) == 0;
}

/* What confines it already cannot be exchanged for the hook's choice. */
static int accept_as_is(struct request *request, const char *how)
{
    if (message_number(&request->message, TAG_IMPLIED, 0))
        return 0;
    return error_set(request->error, EBUSY,
                     "the container is %s, so the hook's policy cannot apply to it", how);
}

/* gVisor and virtual machines are running by now, and never exec a workload on this kernel. */
static int attach_sandbox(struct request *request, struct process *first, struct buf *facts)
{
    const char *runtime = message_string(&request->message, TAG_OPAQUE);
    struct session *session = NULL;
    int r;

    if (strlen(runtime) > RUNTIME_NAME_MAX)
        return error_set(request->error, EPROTO, "the request's runtime is malformed");
    message_put_number(facts, TAG_ORIGIN, ORIGIN_HOOK);
    r = attach_tree(request, first, facts, runtime, &session);
    if (r == 0)
        detect_opaque(session->detect, runtime);
    return r;
}

static int await_workload(struct request *request, const struct process *first,
                          struct whereabouts *where, struct buf *facts)
{
    struct collector *collector = request->collector;
    uint64_t anchor = has_own_cgroup(request, first, where) ? where->cgroups[where->depth]
                      : first->leads_namespace              ? where->namespace
                                                            : 0;
    const struct session *bound = session_find(collector, sensor_bound(collector->sensor, anchor));
    struct session *lobby = NULL;
    int r;

    if (where->lobby && (request->uid != 0 || !anchor || anchor & PK_ANCHOR_NAMESPACE))
        return accept_as_is(request, "in a watched cgroup");
    if (!anchor)
        return error_set(request->error, ENOTSUP,
                         "the container has neither a cgroup nor a pid namespace of its own");
    if (bound && bound->is_watching &&
        message_number(&bound->facts, TAG_PROCESS_START, 0) == first->start &&
        message_number(&bound->facts, TAG_PID, 0) == first->pid)
        return accept_as_is(request, "enrolled by an earlier hook");
    message_put_number(facts, TAG_ANCHOR, anchor);
    message_put_number(facts, TAG_PID, first->pid);
    message_put_number(facts, TAG_PROCESS_START, first->start);
    if ((r = lobby_new(request, facts, PK_LOBBY_WAIT, &lobby)) < 0 ||
        (r = sensor_bind(collector->sensor, anchor, lobby->slot, false, request->error)) < 0)
        return r;
    lobby->is_watching = true;
    return 0;
}

int request_container(struct request *request)
{
    struct text workload = message_text(&request->message, TAG_WORKLOAD);
    AUTO_WHEREABOUTS struct whereabouts where = {0};
    AUTO_BUF struct buf facts = {0};
    AUTO_PROCESS(first);
    int r;

    if (!request->collector->is_daemon && !request->within)
        return error_set(request->error, ECONNREFUSED, "no daemon is running on %s",
                         request->collector->state.path);
    if (workload.size > WORKLOAD_BYTES_MAX)
        return error_set(request->error, E2BIG, "the container's names are too long");
    if ((r = admit_caller(request)) < 0 ||
        (r = process_from_pidfd(request->collector->sensor, request->client->passed, &first,
                                request->error)) < 0)
        return r;
    if (request->uid != 0 && !process_belongs_to(&first, request->uid))
        return error_set(request->error, EPERM, "process %u is not yours", first.pid);
    if (sensor_locate(request->collector->sensor, first.folder, &where) < 0)
        return error_set(request->error, ESRCH, "the container's process has exited");
    if (where.session)
        return accept_as_is(request, "started from inside a session");
    if (request->within)
        return error_set(request->error, EPERM, "a process inside a session cannot enrol another");
    message_begin(&facts, MESSAGE_SAVED_SESSION);
    message_put(&facts, TAG_WORKLOAD, workload.data, workload.size);
    if (message_string(&request->message, TAG_OPAQUE))
        return attach_sandbox(request, &first, &facts);
    return await_workload(request, &first, &where, &facts);
}

void containers_check(struct collector *collector)
{
    if (clock_ms() < collector->arrivals.check_at)
        return;
    collector->arrivals.check_at = clock_ms() + CHECK_MS;
    for (size_t i = 0; i < collector->session_count; i++) {
        struct session *lobby = collector->sessions[i];
        AUTO_PROCESS(first);
        int r;

        if (!lobby->is_watching || !session_anchor(lobby))
            continue;
        r = process_open(collector->sensor, (uint32_t)message_number(&lobby->facts, TAG_PID, 0),
                         &first);
        if (r == -ESRCH ||
            (r == 0 && first.start != message_number(&lobby->facts, TAG_PROCESS_START, 0)))
            lobby_close(collector, lobby);
    }
}
