/* Where Docker, containerd, Podman and CRI-O keep what they know of a container. */
#include <libgen.h>

#include "container/parts.h"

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

static json_t *read_in(int root, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

    return read_json(root, path);
}

static void read_docker(struct container *out, int root, const char *id)
{
    AUTO_JSON json_t *settings = read_json(root, "/etc/docker/daemon.json");
    struct text data = json_text(settings, "data-root");
    AUTO_FREE char *folder =
        xasprintf("%s/containers/%s", data.size ? data.data : "/var/lib/docker", id);
    AUTO_JSON json_t *record = read_in(root, folder, "config.v2.json");
    AUTO_JSON json_t *host = record ? read_in(root, folder, "hostconfig.json") : NULL;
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
        AUTO_JSON json_t *metadata = NULL;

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

/* The bundle is STORAGE/ID/userdata, wherever that storage is. The second list has `run --rm`'s. */
static void read_podman(struct container *out, int root)
{
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};
    AUTO_FREE char *bundle = xstrdup(out->bundle);
    const char *storage = dirname(dirname(bundle));

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        AUTO_JSON json_t *list = read_in(root, storage, lists[i]);

        if (read_storage_list(&out->workload, list))
            return;
    }
}

void read_managers(struct container *out, int root)
{
    const char *id = out->workload.container_id.data;

    /* Any other id could lead out of a manager's folder. */
    if (!is_container_id(out->workload.container_id))
        return;
    read_docker(out, root, id);
    if (!out->bundle && !find_containerd_bundle(out, root, id))
        find_storage_bundle(out, root, id);
    if (out->bundle && text_equal(out->workload.runtime, text_of("podman")))
        read_podman(out, root);
}
