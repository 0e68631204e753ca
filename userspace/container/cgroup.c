#include "container/cgroup.h"

#include "container/values.h"

enum {
    CONTAINER_ID_SIZE = 64,
    POD_UID_MIN = 32, /* a static pod's is a hash, and any other's a UUID */
    POD_UID_MAX = 36,
};

struct component {
    enum cgroup_kind kind;
    struct text container, pod, unit;
    const char *runtime;
    bool kata;
};

/* The prefixes of a container's id. The cgroupfs drivers of Docker and containerd use none. */
static const struct {
    const char *prefix, *runtime;
    enum cgroup_kind kind;
} prefixes[] = {
    {"", NULL, CGROUP_CONTAINER},
    {"docker-", "docker", CGROUP_CONTAINER},
    {"libpod-", "podman", CGROUP_CONTAINER},
    {"libpod-payload-", "podman", CGROUP_CONTAINER},
    {"libpod-conmon-", "podman", CGROUP_MONITOR},
    {"cri-containerd-", "containerd", CGROUP_CONTAINER},
    {"cri-containerd:", "containerd", CGROUP_CONTAINER},
    {"nerdctl-", "containerd", CGROUP_CONTAINER},
    {"crio-", "cri-o", CGROUP_CONTAINER},
    {"crio-conmon-", "cri-o", CGROUP_MONITOR},
    {"kata_", NULL, CGROUP_CONTAINER},
};

static bool take_prefix(struct text *text, const char *prefix)
{
    size_t size = strlen(prefix);

    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = (struct text){text->data + size, text->size - size};
    return true;
}

static bool take_suffix(struct text *text, const char *suffix)
{
    size_t size = strlen(suffix);

    if (text->size < size || memcmp(text->data + text->size - size, suffix, size) != 0)
        return false;
    text->size -= size;
    return true;
}

static bool consists_of(struct text text, const char *bytes)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!text.data[i] || !strchr(bytes, text.data[i]))
            return false;
    }
    return true;
}

bool is_container_id(struct text text)
{
    return text.size == CONTAINER_ID_SIZE && consists_of(text, "0123456789abcdef");
}

/* "podUID" with the cgroupfs driver, and "kubepods-burstable-podUID.slice" with systemd's. */
static struct text pod_of(struct text name)
{
    if (take_suffix(&name, ".slice")) {
        const char *dash = memrchr(name.data, '-', name.size);

        if (!dash)
            return (struct text){0};
        name = (struct text){dash + 1, (size_t)(name.data + name.size - dash - 1)};
    }
    if (take_prefix(&name, "pod") && name.size >= POD_UID_MIN && name.size <= POD_UID_MAX &&
        consists_of(name, "0123456789abcdef-_"))
        return name;
    return (struct text){0};
}

static bool read_container(struct text name, struct component *out)
{
    take_suffix(&name, ".scope");
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        struct text id = name;

        if (take_prefix(&id, prefixes[i].prefix) && is_container_id(id)) {
            out->kind = prefixes[i].kind;
            out->runtime = prefixes[i].runtime;
            out->container = id;
            out->kata = starts_with(prefixes[i].prefix, "kata");
            return true;
        }
    }
    return false;
}

static struct component read_component(struct text name, bool in_kubepods)
{
    const char *colon = memchr(name.data, ':', name.size);
    struct component out = {0};
    struct text bare = name;

    /* With cgroupfs, containerd uses a systemd kubelet's SLICE:PREFIX:ID as a single name. */
    if (colon && read_container(
                     (struct text){colon + 1, name.size - (size_t)(colon + 1 - name.data)}, &out)) {
        if (in_kubepods)
            out.pod = pod_of((struct text){name.data, (size_t)(colon - name.data)});
        return out;
    }
    if (read_container(name, &out))
        return out;
    if (in_kubepods && (out.pod = pod_of(name)).size)
        out.kind = CGROUP_POD;
    else if (take_suffix(&bare, ".service") || take_suffix(&bare, ".scope"))
        out.kind = CGROUP_UNIT;
    else if (take_suffix(&bare, ".slice"))
        out.kind = CGROUP_SLICE;
    if (out.kind == CGROUP_UNIT || out.kind == CGROUP_SLICE) {
        /* systemd puts this before a name that the kernel might take for one of its files. */
        take_prefix(&name, "_");
        out.unit = name;
    }
    return out;
}

/* The innermost container, pod and unit, with the kind of the last component. */
static struct component read_path(const char *path)
{
    struct component found = {0};
    bool in_kubepods = false, in_slice = false;

    while (*(path += strspn(path, "/"))) {
        struct text name = {path, strcspn(path, "/")};
        struct component next;

        in_kubepods |= memmem(name.data, name.size, "kubepods", strlen("kubepods")) != NULL;
        next = read_component(name, in_kubepods);
        found.kind = next.kind;
        if (next.pod.size)
            found = (struct component){.kind = next.kind, .pod = next.pod};
        if (next.container.size) {
            found.container = next.container;
            found.runtime = next.runtime;
            found.kata = next.kata;
        }
        /* Everything is in some slice, so a slice is not reported as a container's unit. */
        if (next.container.size && in_slice)
            found.unit = (struct text){0};
        if (next.unit.size) {
            found.unit = next.unit;
            in_slice = next.kind == CGROUP_SLICE;
        }
        path += name.size;
    }
    return found;
}

enum cgroup_kind container_classify(const char *cgroup)
{
    return read_path(cgroup).kind;
}

void read_cgroup(struct container *out, const char *cgroup)
{
    struct component found = read_path(cgroup);
    struct workload *workload = &out->workload;
    char uid[POD_UID_MAX];

    /* A dash nests slices, so the kubelet writes those of a uid as underscores. */
    for (size_t i = 0; i < found.pod.size; i++)
        uid[i] = (char)(found.pod.data[i] == '_' ? '-' : found.pod.data[i]);
    name_set(&workload->pod_uid, (struct text){uid, found.pod.size});
    name_set(&workload->unit, found.unit);
    name_set(&workload->container_id, found.container);
    /* A hook may be told of a container that runs inside the one that the path names. */
    if (!text_equal(workload->container_id, found.container))
        return;
    name_set(&workload->runtime, text_of(found.runtime));
    if (found.kata)
        note_runtime(out, text_of("kata"), false);
}
