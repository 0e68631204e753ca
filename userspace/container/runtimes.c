#include "container/runtimes.h"

#include <libgen.h>
#include <limits.h>

#include "base/list.h"
#include "container/cgroup.h"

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

static const char *manager_of(const json_t *annotations)
{
    struct text manager = json_text(annotations, "io.container.manager");

    if (text_equal(manager, text_of("libpod")))
        return "podman";
    if (text_equal(manager, text_of("cri-o")))
        return "cri-o";
    return json_object_get(annotations, "io.kubernetes.cri.container-type") ? "containerd" : NULL;
}

void read_annotations(struct container *out, const json_t *annotations)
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

bool read_bundle(struct container *out, int root, const char *bundle)
{
    AUTO_FREE char *path = xasprintf("%s/config.json", bundle);
    json_auto_t *config = read_json(root, path);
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

static json_t *read_in(int root, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

    return read_json(root, path);
}

static void read_docker(struct container *out, int root, const char *id)
{
    json_auto_t *settings = read_json(root, "/etc/docker/daemon.json");
    struct text data = json_text(settings, "data-root");
    AUTO_FREE char *folder =
        xasprintf("%s/containers/%s", data.size ? data.data : "/var/lib/docker", id);
    json_auto_t *record = read_in(root, folder, "config.v2.json");
    json_auto_t *host = record ? read_in(root, folder, "hostconfig.json") : NULL;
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
        json_auto_t *list = read_in(root, storage, lists[i]);

        if (read_storage_list(&out->workload, list))
            return;
    }
}

void read_managers(struct container *out, int root)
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
