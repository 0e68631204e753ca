/* An OCI bundle: config.json, and what containerd leaves beside it. */
#include <limits.h>

#include "base/list.h"
#include "container/parts.h"

/*
 * A pod's author may set annotations too, and a manager overwrites only its own. So only those of
 * the manager that made the container are believed.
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
    /* Of two settings of a variable the runtime keeps the last. */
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
    AUTO_JSON json_t *config = read_json(root, path);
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
