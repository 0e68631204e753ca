/* Sources are read in order of trust: the cgroup and the kubelet, a manager, annotations. */
#include "container/identify.h"

#include <fcntl.h>
#include <limits.h>

#include "container/cgroup.h"
#include "container/pods.h"
#include "container/runtimes.h"

void container_free(struct container *container)
{
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        free((void *)workload_member(&container->workload, i)->data);
    free(container->bundle);
    free(container->rootfs);
    free(container->home);
    buf_free(&container->command);
    *container = (struct container){0};
}

void container_from_cgroup(struct container *out, const char *host_root, const char *cgroup)
{
    AUTO_CLOSE int root = open(host_root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    *out = (struct container){0};
    read_cgroup(out, cgroup);
    read_pod_logs(out, root);
    read_managers(out, root);
}

static int read_state(struct container *out, const json_t *state, struct error *error)
{
    double pid = json_number_value(json_object_get(state, "pid"));
    struct text id = json_text(state, "id"), bundle = json_text(state, "bundle");

    if (!id.size)
        return error_set(error, EINVAL, "the OCI state has no id");
    if (!(pid >= 1 && pid <= INT_MAX) || pid != (pid_t)pid)
        return error_set(error, EINVAL,
                         "the OCI state has no pid: the hook belongs at the createRuntime stage");
    if (bundle.data[0] != '/' || bundle.size >= PATH_MAX)
        return error_set(error, EINVAL, "the OCI state's bundle is not an absolute path");
    name_set(&out->workload.container_id, id);
    out->pid = (pid_t)pid;
    out->bundle = xstrdup(bundle.data);
    return 0;
}

int container_from_oci_state(struct container *out, const char *host_root, struct text state,
                             const char *cgroup, struct error *error)
{
    AUTO_CLOSE int root = open(host_root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    json_auto_t *parsed = NULL;
    json_error_t fault;
    int r;

    *out = (struct container){0};
    if (state.size > CONTAINER_FILE_MAX)
        return error_set(error, EFBIG, "the OCI state is larger than %u MiB",
                         CONTAINER_FILE_MAX >> 20);
    if (!(parsed = json_parse(state, &fault)))
        return error_set(error, EINVAL, "the OCI state is not JSON at line %d, column %d: %s",
                         fault.line, fault.column, fault.text);
    if ((r = read_state(out, parsed, error)) < 0)
        return r;
    read_cgroup(out, cgroup ?: "");
    read_pod_logs(out, root);
    read_bundle(out, root, out->bundle);
    read_annotations(out, json_object_get(parsed, "annotations"));
    read_managers(out, root);
    return 0;
}
