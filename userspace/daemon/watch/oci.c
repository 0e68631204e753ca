#include "daemon/watch/oci.h"

#include <sys/stat.h>

#include "base/io.h"
#include "daemon/core/collector.h"
#include "daemon/sessions/admit.h"
#include "daemon/sessions/session.h"
#include "daemon/watch/attach.h"
#include "daemon/watch/holding.h"
#include "daemon/watch/process.h"
#include "sensor/attach.h"

enum {
    RUNTIME_NAME_MAX = 32,
    CHECK_MS = 1000,
};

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
    for (size_t i = 0; i < session_count(); i++) {
        struct session *holding = session_at(i);
        AUTO_PROCESS(first);
        int r;

        if (!holding->is_watching || !holding->spec.anchor)
            continue;
        r = process_open(holding->spec.pid, &first);
        if (r == -ESRCH || (r == 0 && first.start != holding->spec.process_start))
            holding_close(holding);
    }
}
