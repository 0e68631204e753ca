/* Sources are read in order of trust: the cgroup and the kubelet, a manager, annotations. */
#include "container/identify.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>

#include "base/list.h"
#include "base/rooted.h"
#include "container/cgroup.h"
#include "container/values.h"

#define LOG_FOLDERS_MAX 65536

static const char *const containerd_states[] = {
    "/run/containerd",
    "/run/docker/containerd/daemon",
    "/run/k3s/containerd",
    "/run/k0s/containerd",
    "/var/snap/microk8s/common/run/containerd",
};
static const char *const containerd_namespaces[] = {"k8s.io", "moby", "default"};

/* CRI-O keeps a bundle in the first, and Podman in the second. */
static const char *const storage_roots[] = {"/run/containers/storage",
                                            "/var/lib/containers/storage"};
static const char *const storage_drivers[] = {"overlay", "vfs", "btrfs", "zfs"};

/*
 * A pod's author can set annotations too, and a manager overwrites only its own. So only the
 * annotations of the manager that made the container are trusted.
 */
static const struct dialect {
    const char *runtime, *name, *image, *image_id, *pod_name, *pod_namespace, *pod_uid;
} dialects[] = {
    {"containerd", "io.kubernetes.cri.container-name", "io.kubernetes.cri.image-name", "",
     "io.kubernetes.cri.sandbox-name", "io.kubernetes.cri.sandbox-namespace",
     "io.kubernetes.cri.sandbox-uid"},
    {"cri-o", "io.kubernetes.container.name", "io.kubernetes.cri-o.ImageName",
     "io.kubernetes.cri-o.ImageRef", "io.kubernetes.pod.name", "io.kubernetes.pod.namespace",
     "io.kubernetes.pod.uid"},
};

/* Returns null unless it is a regular file of JSON within the size limit. */
static json_t *read_json(int root, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_BUF struct buf text = {0};

    if (rooted_read(root, path, CONTAINER_FILE_MAX, &text) < 0)
        return NULL;
    return json_parse((struct text){text.data, text.size}, NULL);
}

static const char *manager_of(const json_t *annotations)
{
    struct text manager = json_text(annotations, "io.container.manager");

    if (text_equal(manager, text_of("libpod")))
        return "podman";
    if (text_equal(manager, text_of("cri-o")))
        return "cri-o";
    return json_object_get(annotations, "io.kubernetes.cri.container-type") ? "containerd" : NULL;
}

static void read_annotations(struct container *out, const json_t *annotations)
{
    struct workload *workload = &out->workload;

    name_set(&workload->runtime, text_of(manager_of(annotations)));
    for (const struct dialect *keys = dialects; keys < dialects + ARRAY_SIZE(dialects); keys++) {
        if (!text_equal(workload->runtime, text_of(keys->runtime)))
            continue;
        name_set(&workload->container_name, json_text(annotations, keys->name));
        name_set(&workload->image, json_text(annotations, keys->image));
        name_set(&workload->image_id, json_text(annotations, keys->image_id));
        name_set(&workload->pod_name, json_text(annotations, keys->pod_name));
        name_set(&workload->pod_namespace, json_text(annotations, keys->pod_namespace));
        name_set(&workload->pod_uid, json_text(annotations, keys->pod_uid));
    }
    note_runtime(out, json_text(annotations, "io.kubernetes.cri-o.RuntimeHandler"), true);
    note_runtime(out, json_text(annotations, "run.oci.handler"), true);
}

static void read_process(struct container *out, const json_t *process)
{
    const json_t *args = json_object_get(process, "args"), *env = json_object_get(process, "env");
    double uid = json_number_value(json_object_get(json_object_get(process, "user"), "uid"));

    if (uid >= 0 && uid < UINT32_MAX)
        out->uid = (uid_t)uid;
    for (size_t i = 0; i < json_array_size(args) && !out->command_cut; i++) {
        struct text argument = text_of(json_string_value(json_array_get(args, i)));
        size_t room = CONTAINER_COMMAND_MAX - out->command.size;

        out->command_cut = argument.size >= room;
        if (room)
            list_add(&out->command, (struct text){argument.data, MIN_OF(argument.size, room - 1)});
    }
    /* If a variable is set twice, the runtime keeps the last value. */
    for (size_t i = json_array_size(env); i-- > 0;) {
        const char *setting = json_string_value(json_array_get(env, i)) ?: "";

        if (!starts_with(setting, "HOME="))
            continue;
        if (starts_with(setting, "HOME=/") && strlen(setting) < PATH_MAX)
            out->home = xstrdup(setting + strlen("HOME="));
        break;
    }
}

/* containerd notes the shim that it started, and runc's shim the runtime that it runs. */
static void read_shim(struct container *out, int root, const char *bundle)
{
    static const char *const files[] = {"shim-binary-path", "runtime"};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", bundle, files[i]);
        AUTO_BUF struct buf name = {0};

        if (rooted_read(root, path, PATH_MAX, &name) == 0)
            note_runtime(out, (struct text){name.data, name.size}, false);
    }
}

/* Returns whether the folder holds a config.json. */
static bool read_bundle(struct container *out, int root, const char *bundle)
{
    json_auto_t *config = read_json(root, bundle, "config.json");
    struct text rootfs = json_text(json_object_get(config, "root"), "path");

    if (!json_is_object(config))
        return false;
    if (!out->bundle)
        out->bundle = xstrdup(bundle);
    if (rootfs.size && rootfs.size < PATH_MAX)
        out->rootfs =
            rootfs.data[0] == '/' ? xstrdup(rootfs.data) : xasprintf("%s/%s", bundle, rootfs.data);
    read_process(out, json_object_get(config, "process"));
    read_annotations(out, json_object_get(config, "annotations"));
    read_shim(out, root, bundle);
    return true;
}

static void read_docker(struct container *out, int root, const char *id)
{
    json_auto_t *settings = read_json(root, "/etc/docker", "daemon.json");
    struct text data = json_text(settings, "data-root");
    AUTO_FREE char *folder =
        xasprintf("%s/containers/%s", data.size ? data.data : "/var/lib/docker", id);
    json_auto_t *record = read_json(root, folder, "config.v2.json");
    json_auto_t *host = record ? read_json(root, folder, "hostconfig.json") : NULL;
    const json_t *config = json_object_get(record, "Config");
    struct workload *workload = &out->workload;
    const char *name = json_text(record, "Name").data;

    if (!record)
        return;
    name_set(&workload->runtime, text_of("docker"));
    name_set(&workload->container_name, text_of(name + (*name == '/')));
    name_set(&workload->image, json_text(config, "Image"));
    name_set(&workload->image_id, json_text(record, "Image"));
    note_runtime(out, json_text(host, "Runtime"), false);
}

static bool find_containerd_bundle(struct container *out, int root, const char *id)
{
    for (size_t i = 0; i < ARRAY_SIZE(containerd_states); i++) {
        for (size_t k = 0; k < ARRAY_SIZE(containerd_namespaces); k++) {
            AUTO_FREE char *bundle = xasprintf("%s/io.containerd.runtime.v2.task/%s/%s",
                                               containerd_states[i], containerd_namespaces[k], id);
            AUTO_CLOSE int folder = rooted_find(root, bundle);

            if (folder < 0)
                continue;
            name_set(&out->workload.runtime, text_of("containerd"));
            return read_bundle(out, root, bundle);
        }
    }
    return false;
}

static void find_storage_bundle(struct container *out, int root, const char *id)
{
    for (size_t i = 0; i < ARRAY_SIZE(storage_roots); i++) {
        for (size_t k = 0; k < ARRAY_SIZE(storage_drivers); k++) {
            AUTO_FREE char *bundle =
                xasprintf("%s/%s-containers/%s/userdata", storage_roots[i], storage_drivers[k], id);

            if (read_bundle(out, root, bundle))
                return;
        }
    }
}

static bool read_storage_list(struct workload *workload, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const json_t *name = json_array_get(json_object_get(entry, "names"), 0);
        json_auto_t *metadata = NULL;

        if (!text_equal(json_text(entry, "id"), workload->container_id))
            continue;
        metadata = json_parse(json_text(entry, "metadata"), NULL);
        name_set(&workload->container_name, text_of(json_string_value(name)));
        name_set(&workload->image, json_text(metadata, "image-name"));
        name_set(&workload->image_id, json_text(entry, "image"));
        return true;
    }
    return false;
}

/* The bundle is STORAGE/ID/userdata. Containers run with --rm are in the second list. */
static void read_podman(struct container *out, int root)
{
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};
    AUTO_FREE char *bundle = xstrdup(out->bundle);
    const char *storage = dirname(dirname(bundle));

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        json_auto_t *list = read_json(root, storage, lists[i]);

        if (read_storage_list(&out->workload, list))
            return;
    }
}

static void read_managers(struct container *out, int root)
{
    const char *id = out->workload.container_id.data;

    /* Any other id could escape from a manager's folder when it is put in a path. */
    if (!is_container_id(out->workload.container_id))
        return;
    read_docker(out, root, id);
    if (!out->bundle && !find_containerd_bundle(out, root, id))
        find_storage_bundle(out, root, id);
    if (out->bundle && text_equal(out->workload.runtime, text_of("podman")))
        read_podman(out, root);
}

/* NAMESPACE_NAME_UID. Kubernetes allows an underscore in neither name. */
static bool read_log_folder(struct workload *workload, const char *folder)
{
    const char *first = strchr(folder, '_'), *last = strrchr(folder, '_');

    if (first == last || !text_equal(text_of(last + 1), workload->pod_uid))
        return false;
    name_set(&workload->pod_namespace, (struct text){folder, (size_t)(first - folder)});
    name_set(&workload->pod_name, (struct text){first + 1, (size_t)(last - first - 1)});
    return true;
}

/* The kubelet makes a pod's log folder before it asks any runtime for the pod's sandbox. */
static void read_pod_logs(struct container *out, int root)
{
    AUTO_CLOSE int found = -1, fd = -1;
    AUTO_CLOSEDIR DIR *folders = NULL;
    const struct dirent *entry;

    if (!out->workload.pod_uid.size)
        return;
    found = rooted_find(root, "/var/log/pods");
    fd = found < 0 ? -1 : openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !(folders = fdopendir(fd)))
        return;
    take_fd(&fd);
    for (size_t seen = 0; seen < LOG_FOLDERS_MAX && (entry = readdir(folders)); seen++) {
        if (read_log_folder(&out->workload, entry->d_name))
            return;
    }
}

int pod_pattern_check(const char *pattern, struct error *error)
{
    const char *slash = strchr(pattern, '/');
    size_t valid = strspn(pattern, "abcdefghijklmnopqrstuvwxyz0123456789-./*?[]!");

    if (strlen(pattern) > CONTAINER_NAME_MAX)
        return error_set(error, EINVAL, "a pod's pattern may have %d bytes", CONTAINER_NAME_MAX);
    if (!slash || slash == pattern || !slash[1] || strchr(slash + 1, '/'))
        return error_set(error, EINVAL, "'%s' is not NAMESPACE/NAME, such as agents/*", pattern);
    if (pattern[valid])
        return error_set(error, EINVAL,
                         "'%s' would match no pod: names have only a-z, 0-9, '-' and '.'", pattern);
    return 0;
}

bool pod_matches(const struct workload *workload, const char *pattern)
{
    AUTO_BUF struct buf name = {0};

    if (!workload->pod_namespace.size || !workload->pod_name.size)
        return workload->pod_uid.size;
    buf_append(&name, workload->pod_namespace.data, workload->pod_namespace.size);
    buf_putc(&name, '/');
    buf_append(&name, workload->pod_name.data, workload->pod_name.size);
    return fnmatch(pattern, buf_string(&name), 0) == 0;
}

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
